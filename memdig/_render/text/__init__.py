"""Reports, diffs and the other results as text for a terminal."""
