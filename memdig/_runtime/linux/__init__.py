"""What Linux tells about a process: its mappings, its pages and its limits."""
