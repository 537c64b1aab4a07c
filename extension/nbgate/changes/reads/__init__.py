"""Record what a call reads, and find out later whether any of that has changed."""
