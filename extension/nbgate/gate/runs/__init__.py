"""What a gate keeps for each open run: its limits, history, rejections and taint."""
