"""Pausing a program at each write, until the gate has answered."""
