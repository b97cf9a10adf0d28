"""Handles: objects whose data a C, C++ or Rust library keeps, and that no adapter describes.

`kinds` tells which objects are handles, and `measure` destroys them in a sealed copy.
"""
