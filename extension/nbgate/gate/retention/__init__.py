"""Bound the store: what goes, what must stay, and when."""
