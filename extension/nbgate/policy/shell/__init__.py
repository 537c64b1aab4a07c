"""Break shell text into actions: each simple command, and each redirect."""
