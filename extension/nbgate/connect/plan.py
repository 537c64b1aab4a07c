"""Work out the edits that connect an agent or disconnect it, and keep a record of them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from nbgate.connect.documents import SettingsFile
from nbgate.connect.setting import Setting, Undo
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import Frozen
from nbgate.journal.files import write_private

RECORD = "connections.json"


class Entry(Frozen):
    """A setting that `connect` has made."""

    setting: Setting
    undo: Undo
    needed_by: tuple[tuple[str, str], ...]
    """The workspace and agent of each connection that needs it. It stays until the last goes."""


_ENTRIES = TypeAdapter(list[Entry])


def recorded(store: Path) -> list[Entry]:
    """In the order in which they were made."""
    file = store / RECORD
    try:
        return _ENTRIES.validate_json(file.read_bytes()) if file.exists() else []
    except ValueError:
        message = f"{file} is damaged. Delete it, and connect each agent again."
        raise GateError(ErrorCode.INVALID_ARGUMENTS, message) from None


class ConnectPlan:
    """Edits for one agent in one workspace. Nothing is written before `write`."""

    def __init__(self, store: Path, root: Path, agent: str) -> None:
        self._store, self._connection = store, (str(root), agent)
        self._read = recorded(store)
        self._entries = {entry.setting.identity: entry for entry in self._read}
        self._files: dict[str, SettingsFile] = {}

    @property
    def is_recorded(self) -> bool:
        return any(self._connection in entry.needed_by for entry in self._read)

    @property
    def edited(self) -> list[SettingsFile]:
        return [file for file in self._files.values() if file.is_edited]

    def file(self, path: str) -> SettingsFile:
        if path not in self._files:
            self._files[path] = SettingsFile(Path(path))
        return self._files[path]

    def connect(self, settings: Iterable[Setting]) -> None:
        wanted = {setting.identity: setting for setting in settings}
        self._release(self._entries.keys() - wanted.keys())
        for identity, setting in wanted.items():
            file, known = self.file(setting.file), self._entries.get(identity)
            # What to put back is the user's latest value, never an earlier one of nbgate's.
            was_ours = known is not None and known.setting.holds(file)
            undo = setting.apply(file)
            others = known.needed_by if known else ()
            self._entries[identity] = Entry(
                setting=setting,
                undo=known.undo if known and (was_ours or not undo.replaced) else undo,
                needed_by=tuple(dict.fromkeys((*others, self._connection))),
            )

    def disconnect(self) -> None:
        self._release(set(self._entries))

    def diff(self) -> Iterator[str]:
        for file in self.edited:
            old = str(file.path) if file.exists else "/dev/null"
            new = "/dev/null" if file.is_deleted else str(file.path)
            sides = file.before.splitlines(), file.after.splitlines()
            yield from difflib.unified_diff(*sides, old, new, n=1, lineterm="")

    def write(self) -> None:
        for file in self.edited:
            file.check_writable()
        if recorded(self._store) != self._read:
            message = "Another `connect` has run meanwhile. Nothing was changed, so try again."
            raise GateError(ErrorCode.CONFLICT, message)
        entries = list(self._entries.values())
        # Wherever a write fails, the record covers each setting that is in a file.
        gone = [entry for entry in self._read if entry.setting.identity not in self._entries]
        write_private(self._store / RECORD, _ENTRIES.dump_json([*gone, *entries]))
        for file in self.edited:
            file.write()
            # An empty `.jupyter` would hide the one above it from jupyter-ai.
            if file.is_deleted and file.path.parent.parent == Path(self._connection[0]):
                with suppress(OSError):
                    file.path.parent.rmdir()
        write_private(self._store / RECORD, _ENTRIES.dump_json(entries))

    def _release(self, identities: set[tuple[object, ...]]) -> None:
        """Revert these settings in reverse order, so each finds the tables as it left them."""
        for identity, entry in reversed(list(self._entries.items())):
            if identity not in identities or self._connection not in entry.needed_by:
                continue
            if others := tuple(each for each in entry.needed_by if each != self._connection):
                self._entries[identity] = entry.model_copy(update={"needed_by": others})
            else:
                entry.setting.revert(self.file(entry.setting.file), entry.undo)
                del self._entries[identity]
