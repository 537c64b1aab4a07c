"""The presets, as TOML data."""
