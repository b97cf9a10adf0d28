"""Judging a report against limits or a baseline."""
