"""The gate: one pipeline behind every door. Start reading at `pipeline.py`."""
