"""Read, edit and write a settings file in JSON or TOML, keeping its comments and layout."""

import os
import tempfile
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from nbgate.connect.jsonc import JsonDocument, Key
from nbgate.core.errors import ErrorCode, GateError
from nbgate.policy.language.syntax import LONG_KEY, MAX_KEY_PARTS

MISSING: Any = object()

_BOM = "\ufeff"


class Document(Protocol):
    """The text of a settings file. An edit's path must lead into a table or list that exists."""

    @property
    def text(self) -> str: ...

    @property
    def data(self) -> Any: ...

    def set(self, path: tuple[Key, ...], value: object) -> None:
        """An index just past the end of a list appends to it."""

    def delete(self, path: tuple[Key, ...]) -> None: ...


class _TomlDocument:
    def __init__(self, text: str, refusal: Callable[[str], GateError]) -> None:
        self._refusal = refusal
        if LONG_KEY.search(text):
            raise ValueError(f"A key has more than {MAX_KEY_PARTS} parts")
        self.text, self.data = text, tomllib.loads(text)

    def set(self, path: tuple[Key, ...], value: object) -> None:
        self._edit(path, value)

    def delete(self, path: tuple[Key, ...]) -> None:
        self._edit(path, MISSING)

    def _edit(self, path: tuple[Key, ...], value: object) -> None:
        import tomlkit
        from tomlkit.items import Array, InlineTable

        document = tomlkit.parse(self.text)
        parent, key = value_at(document, path[:-1]), path[-1]
        is_dotted = any(k and k.key == path[0] and k.is_dotted() for k, _ in document.body)
        if isinstance(value, dict) and (is_dotted or isinstance(parent, Array | InlineTable)):
            value, fields = tomlkit.inline_table(), value
            value.update(fields)
        if value is MISSING:
            del parent[key]
        elif key == len(parent):
            parent.append(value)
        else:
            parent[key] = value
        # tomlkit puts a blank line before a new table, and leaves it when the table goes.
        ending = self.text[len(self.text.rstrip("\n")) :] or "\n"
        text = tomlkit.dumps(document).rstrip("\n") + ending
        # Among dotted keys, tomlkit can put a table's header above keys that are not the table's.
        with suppress(ValueError):
            if _others(tomllib.loads(text), path[0]) == _others(self.data, path[0]):
                self.text, self.data = text, tomllib.loads(text)
                return
        raise self._refusal(
            f"cannot be edited without moving other keys. Give `{path[0]}` and the tables in it "
            "headers of their own, in place of dotted keys"
        )


def _others(data: dict[str, Any], key: Key) -> list[str]:
    """As text, since NaN equals nothing."""
    return sorted(repr(item) for item in data.items() if item[0] != key)


def value_at(data: Any, path: tuple[Key, ...]) -> Any:
    for key in path:
        has_key = isinstance(data, dict) and key in data
        if not (has_key or (isinstance(data, list) and isinstance(key, int))):
            return MISSING
        data = data[key]
    return data


class SettingsFile:
    """A file as it was read, and with the edits that are planned for it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._original = self._read()
        try:
            text = (self._original or b"").decode()
            self.before = text.removeprefix(_BOM).replace("\r\n", "\n")
            is_toml = path.suffix == ".toml"
            self.document: Document = (
                _TomlDocument(self.before, self.refusal) if is_toml else JsonDocument(self.before)
            )
            if not isinstance(self.document.data, dict):
                raise ValueError("It does not hold an object")
        except (ValueError, RecursionError) as error:
            raise self.refusal(f"is not valid: {error}") from None
        self._unedited = self.document.text
        self._bom, self._has_crlf = _BOM if text.startswith(_BOM) else "", "\r\n" in text
        self.may_be_deleted = False
        """Whether it is deleted if no setting is left in it."""
        self.blank_text: str | None = None
        """If set, the text that it gets back if no setting is left in it."""

    @property
    def exists(self) -> bool:
        return self._original is not None

    @property
    def is_edited(self) -> bool:
        return self.document.text != self._unedited

    @property
    def is_deleted(self) -> bool:
        return self._has_no_settings and self.may_be_deleted

    @property
    def after(self) -> str:
        """The text with the edits. Empty if the file is to be deleted."""
        if self.is_deleted:
            return ""
        if self._has_no_settings and self.blank_text is not None:
            return self.blank_text
        return self.document.text

    @property
    def _has_no_settings(self) -> bool:
        return self.document.text.strip() in ("", "{}")

    @property
    def content(self) -> bytes:
        """`after`, with the file's own line ends."""
        text = self.after.replace("\n", "\r\n") if self._has_crlf else self.after
        return (self._bom + text).encode()

    def refusal(self, why: str) -> GateError:
        return GateError(ErrorCode.INVALID_ARGUMENTS, f"{self.path} {why}. Nothing was changed.")

    def check_writable(self) -> None:
        if self._read() != self._original:
            raise self.refusal("has changed since it was read")
        target = Path(os.path.realpath(self.path))
        folder = next(parent for parent in target.parents if parent.exists())
        if not os.access(folder, os.W_OK) or (self.exists and not os.access(target, os.W_OK)):
            raise self.refusal("is read-only")

    def write(self) -> None:
        """Replace the file atomically. A symlink, as into a dotfiles repository, is followed."""
        target = Path(os.path.realpath(self.path))
        if self.is_deleted:
            target.unlink(missing_ok=True)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".nbgate-") as scratch:
            new = Path(scratch, "new")
            new.write_bytes(self.content)
            if self.exists:
                new.chmod(target.stat().st_mode)
            new.replace(target)

    def _read(self) -> bytes | None:
        if self.path.exists() and not self.path.is_file():
            raise self.refusal("is not a file")
        return self.path.read_bytes() if self.path.exists() else None
