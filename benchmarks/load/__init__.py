"""nbgate under load. `python benchmarks/load --help` says how to run it."""
