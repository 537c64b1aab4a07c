"""The handlers that carry out trapped system calls."""
