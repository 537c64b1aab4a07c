"""The caller's side: reach a gate, make a call, and hand its events to a presenter."""
