"""The public functions: they read, call the parts, and write."""
