"""Find out what a staged or paused program changed."""
