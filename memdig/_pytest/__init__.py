"""The pytest plugin. Every pytest run loads `plugin`; the rest loads when a test uses it."""
