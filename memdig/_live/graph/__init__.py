"""Questions about a walk: shortest paths, dominators, names and selections."""
