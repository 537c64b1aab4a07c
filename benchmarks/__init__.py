"""nbgate beside its rivals. `scripts/bench` runs these, and docs/performance.md has the figures."""
