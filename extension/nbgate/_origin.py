"""The folder in which a script first imported nbgate, which stands for the one it started in."""

import os
from contextlib import suppress

folder: str | None = None


def remember() -> None:
    global folder
    with suppress(FileNotFoundError):
        folder = os.getcwd()
