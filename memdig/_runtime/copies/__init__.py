"""Copies of this process, in which memdig does what the program must not notice."""
