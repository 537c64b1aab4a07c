"""The one error of the readers."""


class Unreadable(Exception):
    """A file cannot be read without a guess. The message says why, and quotes none of its cells."""
