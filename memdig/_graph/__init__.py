"""The object graph: walking it, naming it and sharing out its bytes."""
