"""CSV files as people save them. `file` reads the cells as text, and `typed` gives them types."""
