"""Model files and folders. Each format is read into parts, and the parts become a report."""
