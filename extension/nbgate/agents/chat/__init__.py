"""The loop behind `%%agent`."""
