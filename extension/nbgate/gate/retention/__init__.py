"""Keep the store bounded, by pruning old calls and the files that belong to them."""
