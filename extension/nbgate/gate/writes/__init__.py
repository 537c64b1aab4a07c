"""Judging, applying, reporting and undoing a call's changes to files."""
