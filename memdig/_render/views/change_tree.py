"""Moved to text/changes.py."""

from ..text.changes import tree

__all__ = ["tree"]
