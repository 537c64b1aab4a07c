"""Run statements that have passed. DuckDB and SQLite do so in a sandbox, on the kernel's Python."""
