"""One call's exchange with its worker about temporary files."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Annotated
from urllib.parse import quote, unquote_to_bytes

from pydantic import Field, NonNegativeInt, TypeAdapter, ValidationError

from nbgate.core.model import Frozen, JsonObject
from nbgate.core.reads import ReadSet
from nbgate.core.snapshot import TemporaryFile, TemporarySnapshot
from nbgate.sandbox import Process
from nbgate.sandbox.reads import TemporaryUse
from nbgate.tools.base import NotKept, SnapshotWriter
from nbgate.tools.python.messages import HexPath
from nbgate.tools.python.variables.instructions import copy_blob
from nbgate.tools.python.variables.report import report_body
from nbgate.tools.python.variables.saving import TOO_LARGE
from nbgate.tools.python.variables.temporary_files import KnownFile, Stamp, TemporaryFiles
from nbgate.values.files import nameless

Ask = Callable[[JsonObject, Sequence[int]], bool]
"""Sends the worker an instruction with descriptors, and waits. False if the worker has died."""

_NOT_QUOTED = "/ "
_EMPTY_INSTRUCTION: JsonObject = {
    "restore": {},
    "earlier_folders": [],
    "folders": [],
    "stored": {},
    "room": 0,
}


class _State(Frozen):
    """What the worker says is at a path. The code can forge it."""

    is_file: bool
    is_folder: bool
    mode: int = Field(ge=0, le=0o7777)
    stamp: Stamp
    span: tuple[Annotated[int, Field(ge=0, lt=2**62)], NonNegativeInt] | None = None
    """The start and size of its copy in the report's file."""


_STATES = TypeAdapter(dict[HexPath, _State])


class TemporaryFollower:
    """Restores a worker's temporary files before a call, and finds those that the call used."""

    def __init__(
        self,
        files: TemporaryFiles,
        process: Process,
        keeper: SnapshotWriter | None,
        ask: Ask,
        run_id: str,
    ) -> None:
        self._files, self._process, self._keeper, self._ask = files, process, keeper, ask
        self._run_id = run_id
        self._folders = {"$TMPDIR/": f"{process.scratch.tmp}/", "~/": f"{process.scratch.home}/"}
        self._used: dict[str, KnownFile] = {}
        self._left: dict[str, KnownFile | None] = {}

    def restore(self) -> list[str]:
        """Hand over what replayed calls left. Returns the files that could not be restored.

        Raises `OSError` if the blobs cannot be copied.
        """
        files = self._files
        with files.lock:
            pending, known = dict(files.pending), dict(files.known)
        if not pending:
            return []
        with ExitStack() as stack:
            folder = next((blob.parent for blob in pending.values() if blob), None)
            blobs = stack.enter_context(tempfile.TemporaryFile(prefix=".draft-", dir=folder))
            wanted = {self._path(n): _wanted(known.get(n), pending[n], blobs) for n in pending}
            blobs.flush()
            earlier = sorted(files.earlier_folders - {self._process.scratch.tmp})
            instruction = {"restore": wanted, "earlier_folders": earlier, "paths": list(wanted)}
            report = stack.enter_context(open(nameless(), "rb"))
            states = self._survey(instruction, report, [blobs.fileno()])
        if self._process.reads:
            self._process.reads.clear()  # Those writes are not the call's.
        if states is None:
            return []
        failed = sorted(name for name in pending if name in known and name not in states)
        with files.lock:
            for name in pending:
                files.pending.pop(name, None)
                if name in failed:
                    files.known.pop(name, None)
                elif name in known:
                    files.known[name] = known[name]._replace(stamp=states[name].stamp)
        return failed

    def survey(self, *, may_save: bool) -> None:
        """Find what the call, which has just ended, did with temporary files."""
        trace, known, keeper = self._process.reads, dict(self._files.known), self._keeper
        uses = trace.temporary() if trace else None
        written = [use.path for use in uses or () if use.writes]
        if uses is not None and not (written or known):
            return
        instruction = {
            "paths": [*map(self._path, known), *written],
            "folders": written if uses is not None else [self._process.scratch.tmp],
            "stored": {self._path(n): k.stamp for n, k in known.items() if self._is_kept(k)},
        }
        with ExitStack() as stack:
            room, report = self._report_file(stack, may_save)
            states = self._survey(instruction | {"room": room}, report)
            if states is None:
                self._used = known
                return
            same = {
                n for n, state in states.items() if n in known and known[n].stamp == state.stamp
            }
            used = set(known) if uses is None else self._used_among(known, same, uses)
            self._left = dict.fromkeys(known.keys() - states.keys())
            for name, state in states.items():
                if name not in same:
                    file = _stored(state, keeper, report.fileno(), room)
                    self._left[name] = KnownFile(file, frozenset(), state.stamp)
                elif state.span:
                    file = _stored(state, keeper, report.fileno(), room)
                    file = file.model_copy(update={"origin": known[name].file.origin})
                    known[name] = known[name]._replace(file=file)
            self._used = {name: known[name] for name in sorted(used)}

    @property
    def reads(self) -> ReadSet:
        """What the files that the call used came from."""
        return frozenset().union(*{each.reads for each in self._used.values()})

    @property
    def origins(self) -> list[str]:
        return sorted({each.file.origin for each in self._used.values()} - {""})

    def record(self, origin: str, reads: ReadSet) -> None:
        """Note that what the call wrote comes from `origin` and `reads`, and keep it for replay."""
        left: dict[str, TemporaryFile | None] = dict.fromkeys(self._left)
        with self._files.lock:
            known = self._files.known
            known |= {name: each for name, each in self._used.items() if name in known}
            for name, each in self._left.items():
                if each is None:
                    known.pop(name, None)
                elif each.file.is_folder:
                    known[name], left[name] = each, each.file
                else:
                    left[name] = file = each.file.model_copy(update={"origin": origin})
                    known[name] = KnownFile(file, reads, each.stamp, self._run_id)
        if self._keeper and (self._used or left):
            used = {name: each.file for name, each in self._used.items()}
            folder = self._process.scratch.tmp
            self._keeper.keep_temporary(TemporarySnapshot(folder=folder, used=used, left=left))

    def _used_among(
        self, known: Collection[str], same: Collection[str], uses: Iterable[TemporaryUse]
    ) -> set[str]:
        """A file that the call wrote anew is not used, even if it was looked up first."""
        found = set()
        for use in uses:
            name = self._name(use.path)
            takes_content = use.how in ("content", "edited", "moved") and not use.is_made
            is_whole = use.how in ("listing", "moved")
            inside = (n for n in known if n.startswith(f"{name}/")) if is_whole else ()
            found |= {n for n in (name, *inside) if n in known and (takes_content or n in same)}
        return found

    def _is_kept(self, known: KnownFile) -> bool:
        """Whether the worker need not copy a file, as long as it is unchanged."""
        blob = known.file.blob
        is_stored = self._keeper and blob and self._keeper.renew(blob) is not None
        return bool(known.file.lost or is_stored)

    def _report_file(self, stack: ExitStack, may_save: bool) -> tuple[int, IO[bytes]]:
        """How many bytes of copies may be saved, and a file for the report that can hold them."""
        with suppress(OSError):
            if self._keeper and may_save:
                return self._keeper.room(), stack.enter_context(self._keeper.scratch())
        return 0, stack.enter_context(open(nameless(), "rb"))

    def _survey(
        self, instruction: JsonObject, report: IO[bytes], more: Sequence[int] = ()
    ) -> Mapping[str, _State] | None:
        """By name, those of the requested paths that exist. None if the worker does not say."""
        instruction = _EMPTY_INSTRUCTION | instruction | {"folder": self._process.scratch.tmp}
        if not self._ask(instruction, [report.fileno(), *more]):
            return None
        try:
            states = _STATES.validate_json(report_body(report.fileno()) or b"")
        except ValidationError:
            return None
        return {self._name(path): state for path, state in states.items()}

    def _name(self, path: str) -> str:
        """In ASCII, since it is stored as JSON."""
        for name, folder in self._folders.items():
            if path.startswith(folder):
                return name + quote(os.fsencode(path.removeprefix(folder)), _NOT_QUOTED)
        return quote(os.fsencode(path), _NOT_QUOTED)

    def _path(self, name: str) -> str:
        path = os.fsdecode(unquote_to_bytes(name))
        start = next((start for start in self._folders if name.startswith(start)), "")
        return self._folders.get(start, "") + path.removeprefix(start)


def _wanted(known: KnownFile | None, blob: Path | None, blobs: IO[bytes]) -> JsonObject | None:
    """What the worker is to put at a path, or None to remove it."""
    if known is None:
        return None
    span = copy_blob(blob, blobs) if blob else (0, -1)
    wanted = {"is_folder": known.file.is_folder, "mode": known.file.mode, "span": span}
    return wanted if known.file.is_folder or span[1] >= 0 else None


def _stored(state: _State, keeper: SnapshotWriter | None, report: int, room: int) -> TemporaryFile:
    """The file, with its blob or why it has none. Outside a named run it has neither."""
    file = TemporaryFile(is_folder=state.is_folder, mode=state.mode)
    if keeper is None or state.is_folder:
        return file
    try:
        if not state.is_file:
            raise NotKept("it is not a regular file")
        if state.span is None or sum(state.span) > room:
            raise NotKept(TOO_LARGE if room else "the call was stopped")
        return file.model_copy(update={"blob": keeper.put(report, *state.span)})
    except NotKept as why:
        return file.model_copy(update={"lost": str(why)})
