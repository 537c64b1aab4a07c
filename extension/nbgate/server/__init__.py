"""The Jupyter server extension: it hosts the gate, and translates HTTP for it."""
