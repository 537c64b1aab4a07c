"""The tools that read and change files themselves, with no sandbox."""
