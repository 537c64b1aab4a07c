"""The gate: the one pipeline that every tool call passes. Start at `pipeline/runner.py`."""
