"""Change sets: find what a call did to files, keep it, apply it and reverse it."""
