"""The one place that knows CPython's layouts and versions, the allocators and the system."""
