"""The card and its page."""
