"""The magics, and what a call shows in its cell."""
