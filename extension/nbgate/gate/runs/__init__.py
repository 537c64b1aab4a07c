"""Runs: their bounds, their batches, and replay."""
