"""Give a call of a named run its earlier result, or ask whether to run it again."""
