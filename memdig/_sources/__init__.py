"""Sources of measurements: live objects, files, shared memory and logs."""
