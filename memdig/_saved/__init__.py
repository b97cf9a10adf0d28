"""The saved format: its reader beside its writer."""
