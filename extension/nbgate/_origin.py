"""The working directory when nbgate was first imported, taken as the one a script started in."""

import os
from contextlib import suppress

folder: str | None = None


def remember() -> None:
    global folder
    with suppress(FileNotFoundError):
        folder = os.getcwd()
