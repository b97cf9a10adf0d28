"""What to show of a report or a diff, whatever the format."""
