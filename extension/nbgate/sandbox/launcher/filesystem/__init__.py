"""What a program sees of the files, and what it may do at each path."""
