"""Count what a workspace's calls have stored since its last sweep, since a sweep reads a lot."""

import os
import time
from contextlib import suppress
from pathlib import Path

_NAME = "unswept"


def add(store: Path, size: int) -> None:
    with open(os.open(store / _NAME, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
        file.write(b"%d %d\n" % (time.time(), size))


def exceeds(store: Path, size: float, seconds: float) -> bool:
    try:
        lines = [line.split() for line in (store / _NAME).read_bytes().split(b"\n")[:-1]]
        age, total = time.time() - int(lines[0][0]), sum(int(added) for _, added in lines)
    except FileNotFoundError:  # Another gate has begun a sweep.
        return False
    except (ValueError, IndexError):  # A crash or a full disk has cut a line short.
        return True
    return abs(age) > seconds or total > size


def reset(store: Path) -> None:
    with suppress(OSError):
        (store / _NAME).unlink()
