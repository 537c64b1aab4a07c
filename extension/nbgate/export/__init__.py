"""Turn what a run did into the cells of a notebook that needs no nbgate."""
