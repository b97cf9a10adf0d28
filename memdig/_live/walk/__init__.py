"""Visits all that an object keeps alive, and yields flat arrays of sizes and edges."""
