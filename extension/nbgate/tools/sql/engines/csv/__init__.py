"""CSV files as people save them. `views` is the way in."""
