"""Tell whether two versions of a database file hold the same data."""
