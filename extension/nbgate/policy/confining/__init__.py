"""What a call that has passed may reach, in a walk or in a sandbox."""
