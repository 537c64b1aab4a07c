"""What a policy file can say, and what to tell its author when it is wrong."""
