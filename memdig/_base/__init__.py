"""Errors, files and progress: what any part may need."""
