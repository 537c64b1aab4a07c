"""How callers reach a gate: the local socket, its requests, and the child process."""
