"""The public functions, and `Report` and `Diff` with their methods."""
