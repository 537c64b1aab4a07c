"""Work out which paths an allowed call may touch, in a directory walk or in a sandbox."""
