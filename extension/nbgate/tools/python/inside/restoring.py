"""Bring a namespace up to date with the calls that were replayed and the cells that run again."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from . import pickling, process_state, variables
from .names import StepNames
from .namespace import Namespace, VariableState, why

Spans = Sequence[tuple[int, int]]
CHECKPOINT_PREFIX = ".nbgate-cells-"
_NEW_ALIAS = "it shares an object that a replayed call changed, which it did not when that call ran"
_UNKNOWN = "a replayed call may have changed it, and that call's variables were not kept"


class _Group(NamedTuple):
    names: Sequence[str]
    wanted: Sequence[str]
    read: Callable[[], list[bytearray]]


class _Checkpoint(NamedTuple):
    entries: dict[str, VariableState]
    gone: dict[str, str]
    groups: dict[tuple[str, ...], tuple[tuple[str, ...], list[str]]]
    """For each group of variables, those that could be pickled, and the digests of the parts."""


class Restorer:
    """Carries out the gate's instructions for one namespace, and holds its checkpoints."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self._checkpoints: dict[str, _Checkpoint] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def follow(self, instructions: Iterable[dict[str, Any]], file: int) -> None:
        """`file` holds the blobs that the instructions point to."""
        try:
            for each in instructions:
                self.namespace.refresh()
                match each["do"]:
                    case "restore":
                        self._restore(each, file)
                    case "forget":
                        self._forget(each["code"], each["inputs"], each["values"], file)
                    case "mark":
                        self._mark(each["cell"], each["keep"])
                    case "rewind":
                        self._rewind(each["cell"])
                    case "clear":
                        self.namespace.clear()
        except BaseException:
            self.namespace.clear()  # Half of the variables would be out of date.
            raise

    def _restore(self, instruction: dict[str, Any], file: int) -> None:
        entries = self.namespace.entries
        held = set[int]().union(
            *(entries[n].reach.held for n in instruction["mutated"] if n in entries)
        )
        aliases = {n for n, entry in entries.items() if not held.isdisjoint(entry.reach.held)}
        self.namespace.remove(dict.fromkeys(aliases.difference(instruction["known"]), _NEW_ALIAS))
        self.namespace.remove(instruction["remove"])
        if instruction["setup"]:
            with contextlib.suppress(Exception):
                process_state.repeat(*pickling.load(_read(file, instruction["setup"])))
        self._load(
            [
                _Group(each["names"], each["wanted"], partial(_read, file, each["spans"]))
                for each in instruction["groups"]
            ]
        )

    def _load(self, groups: list[_Group]) -> None:
        """A group may need a class from another, so those that fail are tried again."""
        namespace = self.namespace
        namespace.remove({name: "" for group in groups for name in group.wanted})
        while groups:
            failed = []
            for group in groups:
                try:
                    values = dict(zip(group.names, pickling.load(group.read()), strict=True))
                except Exception as error:
                    reason = f"it could not be loaded again ({why(error)})"
                    namespace.remove(dict.fromkeys(group.wanted, reason))
                    failed.append(group)
                else:
                    namespace.assign({name: values[name] for name in group.wanted})
                    reaches = [namespace.entries[name].reach for name in group.wanted]
                    namespace.widen(group.wanted, reaches)
            groups = failed if len(failed) < len(groups) else []

    def _forget(self, code: str, inputs: list[str], values: Spans, file: int) -> None:
        """Remove all that code could have changed. `values` is what nbgate 0.1.0 kept of it."""
        namespace, names = self.namespace, StepNames(code, inputs)
        entries = namespace.entries
        used = [entries[name].reach for name in namespace.usable(names) if name in entries]
        # A function that is only called is as it was.
        data = [reach for reach in used if not reach.is_function]
        changed = namespace.sharing(data).union(names.writes, *(reach.writes for reach in used))
        namespace.remove(dict.fromkeys(changed, _UNKNOWN))
        with contextlib.suppress(OSError):
            for moved in _read(file, values):
                variables.restore_moved(namespace.cells, code, moved)

    def _mark(self, cell: str, keep: list[str]) -> None:
        """Save the variables as a cell finds them, but for those that are saved already."""
        namespace = self.namespace
        last = next(reversed(self._checkpoints.values()), _Checkpoint({}, {}, {}))
        groups = {}
        for group in namespace.groups(namespace.entries):
            if group in last.groups and all(last.entries[n] is namespace.entries[n] for n in group):
                groups[group] = last.groups[group]
            else:
                names, pickled = namespace.pickled(group, {})
                with contextlib.suppress(OSError):
                    groups[group] = names, self._save(pickled) if pickled else []
        self._checkpoints = {name: old for name, old in self._checkpoints.items() if name in keep}
        self._checkpoints[cell] = _Checkpoint(dict(namespace.entries), dict(namespace.gone), groups)
        saved = (group for each in self._checkpoints.values() for group in each.groups.values())
        needed = {digest for _, digests in saved for digest in digests}
        with contextlib.suppress(OSError):
            for digest in set(os.listdir(self._path("")) if self._folder else ()) - needed:
                os.unlink(self._path(digest))

    def _rewind(self, cell: str) -> None:
        namespace = self.namespace
        if (saved := self._checkpoints.get(cell)) is None:
            namespace.clear()
            return
        stale = {n for n, entry in saved.entries.items() if namespace.entries.get(n) is not entry}
        namespace.remove(dict.fromkeys(namespace.entries.keys() - saved.entries.keys(), ""))
        namespace.gone = dict(saved.gone)
        reason = "it could not be taken back to where this cell began"
        namespace.remove(dict.fromkeys(stale, reason))
        self._load(
            [
                _Group(names, names, partial(self._saved, digests))
                for names, digests in saved.groups.values()
                if not stale.isdisjoint(names)
            ]
        )

    def _save(self, pickled: pickling.Pickled) -> list[str]:
        for digest, part in zip(pickled.digests, pickled.parts, strict=True):
            path = self._path(digest)
            if not (os.path.exists(path) and os.path.getsize(path) == part.nbytes):
                with open(path, "wb") as file:
                    file.write(part)
        return pickled.digests

    def _saved(self, digests: list[str]) -> list[bytearray]:
        parts = []
        for digest in digests:
            with open(self._path(digest), "rb") as file:
                parts += _read(file.fileno(), [(0, os.fstat(file.fileno()).st_size)])
        return parts

    def _path(self, digest: str) -> str:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix=CHECKPOINT_PREFIX)
        return os.path.join(self._folder.name, digest)


def _read(file: int, spans: Spans) -> list[bytearray]:
    if any(size < 0 for _, size in spans):
        raise OSError("its data is no longer in the store")
    parts = [bytearray(size) for _, size in spans]
    for (start, _), part in zip(spans, parts, strict=True):
        with open(file, "rb", closefd=False) as stream:
            stream.seek(start)
            stream.readinto(part)
    return parts
