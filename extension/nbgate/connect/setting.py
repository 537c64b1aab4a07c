"""One value that an agent's settings must hold, and how to put it there and take it back."""

from typing import Any

from nbgate.connect.documents import MISSING, SettingsFile, value_at
from nbgate.connect.jsonc import Key
from nbgate.core.model import Frozen


class Undo(Frozen):
    """What a file held before a setting was put into it."""

    depth: int
    """How many keys of the setting's path led to tables or lists that were there."""
    replaced: tuple[Any, ...] = ()
    """The value that was at the next key, if any was."""
    had_file: bool = True
    blank_text: str | None = None
    """The file's text, if it was empty or only whitespace."""


class Setting(Frozen):
    """A value at a path of keys or, with `is_item`, an item of the list there."""

    file: str
    keys: tuple[str, ...]
    value: Any
    is_item: bool = False
    named_by: str | None = None
    """For an item that is a table, the field that identifies it."""

    @property
    def identity(self) -> tuple[object, ...]:
        return self.file, self.keys, self._name_of(self.value) if self.is_item else None

    @property
    def label(self) -> str:
        item = f" ({self._name_of(self.value)})" if self.is_item else ""
        return ".".join(self.keys) + item

    def holds(self, file: SettingsFile) -> bool:
        return bool(self._current(file) == self.value)

    def is_present(self, file: SettingsFile) -> bool:
        return self._current(file) is not MISSING

    def apply(self, file: SettingsFile) -> Undo:
        """Edit the file, unless it holds the value already."""
        data, path = file.document.data, self._path(file)
        depth = 0
        while depth < len(path) - 1 and _fits(value_at(data, path[: depth + 1]), path[depth + 1]):
            depth += 1
        old = self._current(file) if depth == len(path) - 1 else value_at(data, path[: depth + 1])
        if not self.holds(file):
            value = self.value
            for key in reversed(path[depth + 1 :]):
                value = {key: value} if isinstance(key, str) else [value]
            file.document.set(path[: depth + 1], value)
        return Undo(
            depth=depth,
            replaced=() if old is MISSING else (old,),
            had_file=file.exists,
            blank_text=file.before if file.exists and not file.before.strip() else None,
        )

    def revert(self, file: SettingsFile, undo: Undo) -> None:
        """Put back what was there, unless the user has changed the value since."""
        document, path = file.document, self._path(file)
        file.may_be_deleted = file.may_be_deleted or not undo.had_file
        if undo.blank_text is not None:
            file.blank_text = undo.blank_text
        was_there = undo.replaced == (self.value,) and len(path) == undo.depth + 1
        if not self.holds(file) or was_there:
            return
        # Go up through the tables that were made for it, and hold nothing else.
        while len(path) > undo.depth + 1 and len(value_at(document.data, path[:-1])) == 1:
            path = path[:-1]
        if undo.replaced and len(path) == undo.depth + 1:
            document.set(path, undo.replaced[0])
        else:
            document.delete(path)

    def _name_of(self, item: object) -> object:
        return item.get(self.named_by) if self.named_by and isinstance(item, dict) else item

    def _items(self, file: SettingsFile) -> list[object]:
        items = value_at(file.document.data, self.keys)
        return items if isinstance(items, list) else []

    def _path(self, file: SettingsFile) -> tuple[Key, ...]:
        if not self.is_item:
            return self.keys
        ours = self._name_of(self.value)
        return (*self.keys, [*map(self._name_of, self._items(file)), ours].index(ours))

    def _current(self, file: SettingsFile) -> Any:
        path = self._path(file)
        is_new = self.is_item and path[-1] == len(self._items(file))
        return MISSING if is_new else value_at(file.document.data, path)


def _fits(container: object, key: Key) -> bool:
    return isinstance(container, dict if isinstance(key, str) else list)
