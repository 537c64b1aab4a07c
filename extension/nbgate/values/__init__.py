"""Move Python values between a caller and a sandbox, as data alone: nothing is ever unpickled."""
