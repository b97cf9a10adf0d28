"""Comparing two reports, and joining several."""
