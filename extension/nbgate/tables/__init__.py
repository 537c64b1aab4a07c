"""One reader for each table format, shared by `sql`, `read_file` and the diffs.

The readers run in a sandbox. The gate imports only the modules that parse nothing: `formats`,
`paths`, `quoting` and `errors`.
"""
