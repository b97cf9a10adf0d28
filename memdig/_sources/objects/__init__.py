"""Live objects as a source of measurements."""
