"""What every tool that runs a program in a sandbox needs."""
