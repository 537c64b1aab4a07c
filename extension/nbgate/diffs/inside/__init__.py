"""The worker that parses changed files in a sandbox, on the kernel's Python.

It starts for every summary, so it imports nothing heavy until a file needs it.
"""
