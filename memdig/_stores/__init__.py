"""Arrays outside the heap: files, shared memory and allocation logs."""
