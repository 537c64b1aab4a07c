"""Agents behind the gate: adapters for frameworks, and for loops of one's own."""
