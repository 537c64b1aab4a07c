"""One call in progress: its state, evaluation, outcome, events and output."""
