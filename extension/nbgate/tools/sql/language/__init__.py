"""Read SQL without running it: its statements, their classes and the files that they name."""
