"""Inspect and alter real files, through no symbolic link."""
