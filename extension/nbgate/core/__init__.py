"""The data types that every package shares. Nothing here does I/O."""
