"""Apply a change set atomically.

New files are first built under temporary names, so a full disk fails before anything changes. Then
come the renames of a `RenamePlan`. An intent file, whose name is the current phase, lets a failure
or a crash be rolled back.
"""

import fcntl
import os
import secrets
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from nbgate.changes.apply import in_place, renames, repositories
from nbgate.changes.apply.builder import Builder
from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.apply.in_use import check_databases, check_unused
from nbgate.changes.apply.rename_plan import RenamePlan
from nbgate.changes.entries import CHANGED, USUAL_MODE, Conflict, Entry, Form, Node
from nbgate.changes.files import disk, git_index
from nbgate.changes.files.databases import is_database, with_sidecars
from nbgate.changes.files.holders import WHOLE_FILE_LOCK, Holders
from nbgate.changes.files.metadata import change_metadata, set_date, set_mode
from nbgate.changes.files.nofollow import look
from nbgate.changes.files.safe_open import opened_folder
from nbgate.changes.store import deltas, manifest
from nbgate.changes.store.contents import Contents
from nbgate.core import progress

APPLIED = "applied.json"

_BUILDING, _LIFTING, _SWAPPING = "building.json", "lifting.json", "swapping.json"
_OPEN = 0o300
_STUCK = (
    "was written by another process just as it was changed, so it could not be put back. Its "
    "earlier version lies near it, under a name that starts with .nbgate- and ends in .old"
)


class Transaction:
    """One attempt to apply a list of entries, with rollback and crash recovery."""

    def __init__(
        self,
        home: Path,
        entries: Sequence[Entry],
        token: str,
        rewritten: Collection[str],
        locked: dict[str, int] | None = None,
    ) -> None:
        """`locked` maps read-only folders to their modes. They are made writable meanwhile."""
        self._home, self._entries, self._token = home, entries, token
        self._rewritten = rewritten
        self._plan = RenamePlan(entries, token, rewritten)
        self._locked = self._find_locked() if locked is None else locked
        self._lent: dict[int, Node] = {}
        self._has_committed = False

    @classmethod
    def of(cls, home: Path, entries: Sequence[Entry], contents: Contents) -> "Transaction":
        """`entries` must come from `conflicts.fitted`. Raises `Conflict` if a file is in use."""
        return cls(home, entries, secrets.token_hex(4), check_unused(entries, contents))

    def run(
        self,
        contents: Contents,
        turn: Callable[[], AbstractContextManager[object]],
        movable: Collection[str] = (),
    ) -> list[Entry]:
        """Apply, and return the entries with their new stamps.

        `movable` is as for `Builder`. Raises `Conflict`, `OSError` or `Interrupted`.
        """
        contents.sync()
        more = {"token": self._token, "locked": self._locked, "rewritten": list(self._rewritten)}
        manifest.write(self._home / _BUILDING, self._entries, **more)
        try:
            self._build(Builder(contents, movable))
            with turn():
                seen = {e.path: look(e.path) for e in self._entries if e.loses_content}
                self._check_again()
                progress.check()
                # From the first rename on, finishing is quicker than rolling back.
                with progress.interruptible(False):
                    done = self._commit(seen)
            self._trade_files(contents)
            return done
        finally:
            with progress.interruptible(False):
                self._tidy()

    def _commit(self, seen: renames.Seen) -> list[Entry]:
        try:
            return self._carry_out(seen)
        except BaseException as error:
            if stuck := self._take_back():
                raise Conflict(stuck[0], _STUCK, is_final=True) from error
            raise

    def _trade_files(self, contents: Contents) -> None:
        """The store gives up the files that it has lent, and has the replaced ones for the diff."""
        for node in self._lent.values():
            with suppress(OSError):
                contents.drop(node)
        for removal in (swap.old for swap in self._plan.swaps if swap.old):
            for entry in removal.discarded[:1]:
                if entry.before and entry.before.links == 1 and deltas.has(contents, entry):
                    contents.adopt(removal.aside, entry.before)

    @classmethod
    def recover(cls, home: Path) -> list[str]:
        """Finish or take back what a crash cut off. Returns the paths that could not go back."""
        intents = (manifest.read_whole(home / name) for name in (_SWAPPING, _LIFTING, _BUILDING))
        if not (intent := next(filter(None, intents), None)):
            return []
        entries = [manifest.decode(fields) for fields in intent["entries"]]
        self = cls(home, entries, intent["token"], intent.get("rewritten", ()), intent["locked"])
        stuck = [] if self._finish_appends() else self._take_back()
        self._tidy()
        return stuck

    def _finish_appends(self) -> bool:
        """Go forward from an append that was made, since its file's other writers have gone on.

        All the renames came before it. Returns False if there is none, or the rest cannot follow.
        """
        rewrites = self._plan.rewrites
        if self._is_done() or not (self._home / _SWAPPING).exists():
            return False
        has_appended = any(in_place.has_begun(r) and in_place.is_appended(r) for r in rewrites)
        if not (has_appended and all(map(in_place.can_finish, rewrites))):
            return False
        for rewrite in rewrites:
            in_place.finish(rewrite)
        self._complete()
        return True

    def _find_locked(self) -> dict[str, int]:
        """A folder must be writable to gain or lose a name, and to get a new parent."""
        plan, origins = self._plan, {entry.path: entry.origin for entry in self._entries}
        folders = plan.folders | {os.path.dirname(lift.path) for lift in plan.lifts}
        folders |= {lift.path for lift in plan.lifts}
        folders |= {origins.get(os.path.dirname(swap.path), "") for swap in plan.swaps} - {""}
        nodes = {folder: look(folder) for folder in folders if not os.access(folder, os.W_OK)}
        return {
            path: node.mode
            for path, node in nodes.items()
            if node and node.form is Form.FOLDER and ~node.mode & _OPEN
        }

    def _build(self, builder: Builder) -> None:
        for folder, mode in self._locked.items():
            set_mode(folder, mode | _OPEN)
        self._lent, made = builder.lent, []
        built = [(swap, entry) for swap in self._plan.swaps for entry in swap.built]
        for swap, entry in progress.each(built, "files written"):
            with _about(entry.path):
                builder.build(path := swap.new + entry.path[len(swap.path) :], entry)
            if entry.after and entry.after.form is not Form.LINK and not entry.origin:
                made.append(path)
        for rewrite in self._plan.rewrites:
            with _about(rewrite.entry.path):
                made += in_place.prepare(rewrite, builder)
        disk.sync([*made, *self._plan.folders])

    def _carry_out(self, seen: renames.Seen) -> list[Entry]:
        plan = self._plan
        with self._databases_locked():
            self._rename_all(seen)
        # An undo has the same content for each name of a file that was written by several.
        checked = ((each, seen[each.entry.path] or Node(Form.FILE)) for each in plan.rewrites)
        for rewrite, node in {node.inode: (each, node) for each, node in checked}.values():
            with _about(rewrite.entry.path):
                in_place.carry_out(rewrite, node)
        return self._complete()

    def _complete(self) -> list[Entry]:
        for entry, old, new in self._metadata():
            with _about(entry.path):
                change_metadata(entry.path, old, _opened(new))
        done = [self._as_it_stands(entry) for entry in self._entries]
        disk.sync(self._touched_folders())
        manifest.write(self._home / APPLIED, done, token=self._token)
        self._has_committed = True
        return done

    def _check_again(self) -> None:
        """Repeat the conflict check, since files can change while the new ones are being built."""
        paths = {entry.path for entry in self._entries if not entry.in_place}
        if others := paths ^ {entry.path for entry in fitted(self._entries) if not entry.in_place}:
            raise Conflict(min(others), CHANGED)
        check_databases(self._entries, Holders())

    def _rename_all(self, seen: renames.Seen) -> None:
        plan, holders = self._plan, Holders()
        self._advance(_BUILDING, _LIFTING if plan.lifts else _SWAPPING)
        if plan.lifts:
            for lift in plan.lifts:
                with _about(lift.path):
                    renames.lift(lift)
                    renames.check_set_aside(lift, seen, holders)
            disk.sync(plan.folders)
            self._advance(_LIFTING, _SWAPPING)
        for swap in progress.each(plan.swaps, "files put in place"):
            with _about(swap.path):
                renames.swap_in(swap, seen)
                if swap.old is not None:
                    renames.check_set_aside(swap.old, seen, holders)

    @contextmanager
    def _databases_locked(self) -> Iterator[None]:
        """A connection must not find a new main file while the logs of the old one are there."""
        paths = {entry.path for entry in self._entries}
        with ExitStack() as stack:
            for swap in (swap for swap in self._plan.swaps if swap.built):
                has_logs = not paths.isdisjoint(with_sidecars(swap.path)[1:])
                if has_logs and sys.platform == "linux" and is_database(swap.new):
                    with suppress(OSError):
                        file = stack.enter_context(open(swap.new, "r+b"))
                        fcntl.fcntl(file, fcntl.F_OFD_SETLK, WHOLE_FILE_LOCK)
            yield

    def _metadata(self) -> Iterator[tuple[Entry, Node, Node]]:
        """The inodes that stay, here or elsewhere, each as it was and as it is to be."""
        for entry in self._entries:
            source = self._plan.source_of(entry)
            old, new = (source or entry).before, entry.after
            if old and new and entry.path in self._rewritten:
                attributes = old.attributes if new.attributes is None else new.attributes
                yield entry, old, replace(new, owner=old.owner, attributes=attributes)
            elif old and new and (source or entry.in_place):
                yield entry, old, new

    def _as_it_stands(self, entry: Entry) -> Entry:
        try:
            now = look(entry.path) if entry.after else None
        except PermissionError:
            return entry
        if now is None or entry.after is None:
            return entry
        after = replace(entry.after, stamp=now.stamp, links=now.links - (now.inode in self._lent))
        is_new = not (entry.in_place or self._plan.source_of(entry))
        if after.mode == USUAL_MODE or (is_new and after.form is Form.FILE):
            after = replace(after, mode=now.mode)
        if git_index.is_index(entry.path):
            after = replace(after, index_digest=git_index.digest_of(entry.path))
        elif repositories.is_object(entry.path):
            after = replace(after, seen_ns=time.time_ns())
        return replace(entry, after=after)

    def _advance(self, phase: str, following: str) -> None:
        os.rename(self._home / phase, self._home / following)
        disk.sync([self._home])

    def _is_done(self) -> bool:
        if self._has_committed:
            return True
        return manifest.read_whole(self._home / APPLIED).get("token") == self._token

    def _take_back(self) -> list[str]:
        """Roll back. Returns the paths that another process has written since, which are left."""
        plan, stuck = self._plan, []
        if self._is_done():
            return []
        if (self._home / _SWAPPING).exists():
            for entry, old, new in self._metadata():
                if (now := look(entry.path)) and now.inode == old.inode:
                    was = (
                        replace(old, mtime_ns=new.mtime_ns) if now.mtime_ns != new.mtime_ns else old
                    )
                    change_metadata(entry.path, new, _opened(was))
            stuck += [each.entry.path for each in plan.rewrites if not in_place.take_back(each)]
            for swap in reversed(plan.swaps):
                with suppress(FileNotFoundError):
                    if not renames.swap_back(swap):
                        stuck.append(swap.path)
            disk.sync(plan.folders)
            self._advance(_SWAPPING, _LIFTING)
        if (self._home / _LIFTING).exists():
            for lift in reversed(plan.lifts):
                try:
                    is_back = renames.unlift(lift)
                except FileNotFoundError:
                    is_back = False
                stuck += [] if is_back else [lift.path]
            disk.sync(plan.folders)
            self._advance(_LIFTING, _BUILDING)
        return stuck

    def _tidy(self) -> None:
        plan, is_done = self._plan, self._is_done()
        if not (is_done or (self._home / _BUILDING).exists()):
            return  # The rollback failed, so keep everything for crash recovery.
        if is_done:
            removals = [*plan.lifts, *(swap.old for swap in plan.swaps if swap.old)]
            leftovers = [removal.aside for removal in removals if removal.discarded]
        else:
            leftovers = [swap.new for swap in plan.swaps if swap.built]
        for path in leftovers:
            with suppress(OSError), opened_folder(os.path.dirname(path)) as folder:
                disk.remove(os.path.basename(path), folder)
        for rewrite in plan.rewrites:
            in_place.tidy(rewrite, is_done=is_done)
        self._close_folders(is_done)
        for name in (_SWAPPING, _LIFTING, _BUILDING):
            (self._home / name).unlink(missing_ok=True)

    def _close_folders(self, is_done: bool) -> None:
        """Set folders' modes and dates last. Work in one needs write access, and redates it."""
        nodes = {path: Node(Form.FOLDER, mode) for path, mode in self._locked.items()}
        kept = {entry.path: old for entry, old, _ in self._metadata()}
        for entry in self._entries:
            node = entry.after if is_done else entry.before
            if not entry.in_place and is_done:
                nodes.pop(entry.path, None)
            if node and node.form is Form.FOLDER and (is_done or entry.in_place or entry.moved_to):
                old = kept.get(entry.path) if is_done else node
                has_date = old is None or old.mtime_ns != node.mtime_ns
                if old is None or has_date or ~node.mode & _OPEN or entry.path in nodes:
                    nodes[entry.path] = node if has_date else replace(node, mtime_ns=0)
        for path in sorted(nodes, reverse=True):
            with suppress(OSError):
                set_date(path, nodes[path])
                if nodes[path].mode != USUAL_MODE:
                    set_mode(path, nodes[path].mode)

    def _touched_folders(self) -> set[str]:
        plan = self._plan
        paths = [swap.path for swap in plan.swaps] + [lift.path for lift in plan.lifts]
        return plan.folders | set(map(os.path.dirname, paths))


def _opened(node: Node) -> Node:
    """A folder's node with write access for its owner, which it keeps until the cleanup."""
    return replace(node, mode=node.mode | _OPEN) if node.form is Form.FOLDER else node


@contextmanager
def _about(path: str) -> Iterator[None]:
    """Make an `OSError` name the user's path instead of a temporary one."""
    try:
        yield
    except OSError as error:
        error.filename = path
        raise
