"""`python`: a worker in the sandbox that keeps its variables between calls."""
