"""Which tools and plugins there are."""
