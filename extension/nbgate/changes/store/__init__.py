"""How the contents of change sets lie on disk, and which of them go when room is short."""
