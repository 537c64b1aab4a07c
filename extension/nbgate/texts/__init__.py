"""The text of users' files: decode it, splice it and compare it."""
