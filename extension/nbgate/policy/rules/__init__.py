"""Rules, the globs and commands in them, and the index that finds them."""
