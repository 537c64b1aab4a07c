"""What the gate and a worker say to each other. The code can forge all that a worker says."""

import json
import os
from functools import cache
from importlib.resources import files
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, ValidationError

from nbgate.core.exhibit import (
    MAX_COLUMNS,
    MAX_IMAGE_BYTES,
    MAX_ROWS,
    Exhibit,
    Picture,
    TableExhibit,
)
from nbgate.core.image import mime_of
from nbgate.core.json_limits import is_crowded
from nbgate.core.model import Frozen, JsonObject
from nbgate.tools.python.inside.channel import HEADER, encoded

_MAX_BYTES = MAX_IMAGE_BYTES * 2
_MAX_TEXT = 2_000
_MAX_PRINTED = 2**22
_MAX_VALUES = (MAX_ROWS + 2) * (MAX_COLUMNS + 1)
# Each after those that it imports.
_MODULES = (
    "channel",
    "print_log",
    "streams",
    "connections",
    "open_files",
    "imports",
    "tables",
    "pictures",
    "charts",
    "display",
    "cells",
    "variables",
    "names",
    "reach",
    "pickling",
    "namespace",
    "own_modules",
    "module_state",
    "settings",
    "process_state",
    "steps",
    "restoring",
    "temporary_files",
    "snippets",
    "server",
)
_PACKAGE = "nbgate_worker"

HexPath = Annotated[str, AfterValidator(lambda text: os.fsdecode(bytes.fromhex(text)))]


class WorkerRequest(Frozen):
    """One call, as the gate sends it to the worker."""

    code: str
    cwd: str
    import_paths: tuple[str, ...]
    outputs: tuple[str, ...]
    files: tuple[str, ...]
    """What each descriptor is: `inputs` or `brief`, `outputs`, `report`, or `blobs` to restore."""
    inputs: tuple[str, ...]
    namespace: str
    namespaces: tuple[str, ...]
    """The namespace that the code runs in, and all that are to be kept."""
    instructions: list[JsonObject]
    room: int
    """How many bytes of pickles it may write for a later replay. 0 outside a named run."""
    stored: tuple[str, ...]
    """The blobs that it need not write again."""
    outdated: tuple[str, ...] = ()
    """The databases to which it must close its connections first."""
    logs_prints: bool = False
    """Whether to report which line printed what."""

    def encode(self) -> bytes:
        return encoded(vars(self))


class WorkerDone(Frozen):
    """The worker's report at the end of a call."""

    failure: str | None = Field(max_length=_MAX_TEXT)
    count: int = Field(ge=0, lt=10**9)
    """How many variables the worker now has."""
    names: tuple[Annotated[str, Field(max_length=40)], ...] = Field(max_length=8)
    """The first few."""
    connected: tuple[HexPath, ...] = ()
    """The databases in staged folders that it has open."""
    outdated: tuple[HexPath, ...] = ()
    """Those that had changed, or been replaced, when the call began."""
    closed: tuple[HexPath, ...] = ()
    """Those to which it closed connections, before or after the code ran."""
    rolled_back: tuple[HexPath, ...] = ()
    is_stuck: bool = False
    """Whether it could not close an outdated connection, and so ran nothing."""
    unknown_name: str = Field("", max_length=200)
    """The name of the `NameError` that ended the code."""
    unmoved: bool = False
    """Whether it failed only because some outputs are not set or cannot move."""
    has_caught_up: bool = False
    """Whether it followed the request's instructions. If not, it ran nothing."""
    printed: str = Field(default="", max_length=_MAX_PRINTED)
    """As `PrintLog.report` writes it."""
    shown: tuple[int, ...] = ()
    """The line of code that displayed each exhibit."""


class Phase(NamedTuple):
    """Whether the worker now runs the code, as opposed to restoring or saving variables."""

    runs_code: bool


class _Reply(Frozen):
    exhibit: Annotated[Exhibit, Field(discriminator="kind")] | None = None
    done: WorkerDone | None = None
    runs_code: bool | None = None


class Garbled(Exception):
    """The worker sent a malformed message."""


class Replies:
    """Parses the worker's messages from the bytes of the channel."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def add(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> Exhibit | WorkerDone | Phase | None:
        """None until a whole one has come."""
        if len(self._buffer) < HEADER:
            return None
        end = HEADER + int.from_bytes(self._buffer[:HEADER])
        if end > _MAX_BYTES:
            raise Garbled
        if len(self._buffer) < end:
            return None
        body = self._buffer[HEADER:end]
        if is_crowded(body, _MAX_VALUES):
            raise Garbled
        try:
            reply = _Reply.model_validate_json(body)
        except ValidationError:
            raise Garbled from None
        del self._buffer[:end]
        if reply.exhibit and _is_bounded(reply.exhibit):
            return reply.exhibit
        if reply.runs_code is not None:
            return Phase(reply.runs_code)
        if reply.done is None:
            raise Garbled
        return reply.done


def _is_bounded(exhibit: Exhibit) -> bool:
    texts = [exhibit.caption]
    if isinstance(exhibit, TableExhibit):
        if any(len(row) != len(exhibit.columns) for row in exhibit.rows):
            return False
        texts += [cell for row in (exhibit.columns, *exhibit.rows) for cell in row]
    return max(map(len, texts)) <= _MAX_TEXT


def is_what_it_claims(picture: Picture) -> bool:
    return all(mime_of(each.data) == each.mime for each in (picture, picture.small or picture))


@cache
def program() -> tuple[str, bytes]:
    """The code that starts a worker, and the sources that it then reads from the channel."""
    folder = files("nbgate.tools.python.inside")
    sources = {f"{_PACKAGE}.{n}": folder.joinpath(f"{n}.py").read_text("utf-8") for n in _MODULES}
    boot = folder.joinpath("boot.py").read_text("utf-8")
    return boot, json.dumps({_PACKAGE: "", **sources}).encode()
