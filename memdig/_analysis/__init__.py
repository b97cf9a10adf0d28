"""What is worked out from measurements: statistics, advice, diffs and budgets."""
