"""The gate's account of a worker's variables. It never loads their values."""
