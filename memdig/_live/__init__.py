"""Live objects: the walk, its graph, and the reports made from that."""
