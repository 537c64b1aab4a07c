"""What the keeper logs and copies for a program on a copy-on-write view."""
