"""The nouns that every package shares. Nothing here does I/O."""
