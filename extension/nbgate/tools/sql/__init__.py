"""`sql`: queries on workspace files, on `inputs` and on the databases that policy names."""
