"""The built-in tools, and the contract that every tool keeps."""
