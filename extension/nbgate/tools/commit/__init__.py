"""The parts of `git_commit`: choose the files, and make a commit of exactly those."""
