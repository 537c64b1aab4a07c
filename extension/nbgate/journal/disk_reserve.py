"""Room that is set aside, so that a call which ends on a full disk still has its result kept."""

import os
from contextlib import suppress
from pathlib import Path

from nbgate.journal.files import private_folder

PADDING = b"\0"
_SLOTS = 4
_SLOT_BYTES = 2**19


class Reserve:
    def __init__(self, folder: Path) -> None:
        self._slots = [folder / f"reserve-{number}" for number in range(_SLOTS)]

    def fill(self) -> bool:
        """Whether all of it is there."""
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
        draft = file.with_suffix(".draft")
        for slot in self._slots:
            with suppress(FileNotFoundError):
                slot.rename(draft)
                break
        try:
            with draft.open("r+b") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            draft.rename(file)
        finally:
            draft.unlink(missing_ok=True)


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
