"""The policy file format: its schema, parsing and error messages."""
