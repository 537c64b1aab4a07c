"""Check a change set for conflicts, and apply it atomically."""
