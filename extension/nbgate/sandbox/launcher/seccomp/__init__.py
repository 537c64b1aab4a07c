"""Build seccomp filters, and receive the system calls that they trap."""
