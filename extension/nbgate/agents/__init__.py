"""Put agents behind the gate: adapters for frameworks, and helpers for hand-written loops."""
