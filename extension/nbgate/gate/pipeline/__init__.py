"""The stages that take a call from its request to its result."""
