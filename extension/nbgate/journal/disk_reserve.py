"""Preallocated disk space, so that a call that ends on a full disk can still save its result."""

import os
from contextlib import suppress
from pathlib import Path

from nbgate.journal.files import private_folder

PADDING = b"\0"
_SLOTS = 4
_SLOT_BYTES = 2**19


class Reserve:
    """A few preallocated files, each of which can be overwritten with one call's final record."""

    def __init__(self, folder: Path) -> None:
        self._slots = [folder / f"reserve-{number}" for number in range(_SLOTS)]

    def fill(self) -> bool:
        """Allocate any missing file. False if the disk has no room for them."""
        try:
            for slot in self._slots:
                if not slot.exists():
                    _allocate(slot)
        except OSError:
            return False
        return True

    def spend(self, data: bytes, file: Path) -> None:
        """Write `file` in the same folder, with padding. Raises `OSError` if no room is left.

        The padding stays taken, or it would let calls begin for whose ends nothing is set aside.
        """
        temporary = file.with_suffix(".draft")
        for slot in self._slots:
            with suppress(FileNotFoundError):
                slot.rename(temporary)
                break
        try:
            with temporary.open("r+b") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            temporary.rename(file)
        finally:
            temporary.unlink(missing_ok=True)


def _allocate(slot: Path) -> None:
    private_folder(slot.parent.parent)
    private_folder(slot.parent)
    descriptor = os.open(slot, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, 0, _SLOT_BYTES)
        else:
            os.write(descriptor, PADDING * _SLOT_BYTES)
    except OSError:
        slot.unlink()
        raise
    finally:
        os.close(descriptor)
