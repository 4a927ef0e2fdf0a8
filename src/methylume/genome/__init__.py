"""Plain arrays and tables. Nothing here knows a file format."""
