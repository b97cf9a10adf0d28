"""What an array's values say: statistics, narrower types and duplicates."""
