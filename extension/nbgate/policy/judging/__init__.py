"""From actions and rules to a verdict."""
