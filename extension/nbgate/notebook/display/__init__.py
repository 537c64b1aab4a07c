"""What a cell shows: calls, cards, plots and an agent's transcript."""
