"""The whole process: its roots, its resident memory, who holds what, and its peaks."""
