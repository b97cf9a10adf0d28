"""What a pickle describes, worked out without importing or running anything that it names."""
