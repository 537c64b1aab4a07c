"""Asking a person or the reviewing model, and tracking what their answers cover."""
