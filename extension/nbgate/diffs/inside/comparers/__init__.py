"""One module for each kind of file. `nbgate.diffs.registry` says which gets which."""
