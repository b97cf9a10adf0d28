"""From a graph to records: rows, the tree and the findings."""
