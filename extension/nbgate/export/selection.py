"""Which of a run's calls belong in its notebook, and in what order."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from nbgate.changes.entries import Entry, Form
from nbgate.changes.standing import StandingChanges
from nbgate.changes.store import undo_marks
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.tool import ExportForm
from nbgate.export.quoting import parsed, without_magic
from nbgate.export.recorded_run import RecordedRun

_ANYTHING = "*"
_DYNAMIC = {"exec", "eval", "globals", "locals", "vars"}
_COMMON = {"print", "display", "open", "len", "str", "int", "float", "range", "sorted"}
"""Built-ins that are ignored, or every step would depend on the rest. Others may be rebound."""


class ExportRole(Enum):
    """Why a call is in the exported notebook, or is mentioned there."""

    APPLIED = "applied"
    VARIABLES = "variables"
    """Python that changed no file, but set what a later step uses."""
    HALF_DONE = "half done"
    """It is left out, though some of its work stands."""
    LOST_VARIABLES = "lost variables"
    """Python that is left out, though a later step uses what it set."""


@dataclass(frozen=True)
class SelectedCall:
    """A call that the notebook repeats or mentions."""

    record: Record
    role: ExportRole


def choose(run: RecordedRun, *, with_reads: bool = False) -> list[SelectedCall]:
    effects, calls = _Effects(run), (record for records in run.passes for record in records)
    found = {record.key: role for record in calls if (role := effects.role(record))}
    records = _merged(run.passes, found)
    roles = {record.key: found[record.key] for record in records if record.key in found}
    if with_reads:
        roles |= {record.key: ExportRole.APPLIED for record in records if only_read(record)}
    roles |= dict(_for_variables(records, roles))
    return [SelectedCall(record, roles[record.key]) for record in records if record.key in roles]


def only_read(record: Record) -> bool:
    """Whether it is code, a query or a command that ran well and changed nothing."""
    is_code = record.traits.exported_as in (ExportForm.CODE, ExportForm.QUERY, ExportForm.COMMAND)
    changed = record.effects_started or record.details.changes_text
    return is_code and record.status is Status.OK and not changed


def _merged(passes: Sequence[Sequence[Record]], roles: Mapping[str, ExportRole]) -> list[Record]:
    """Each call once, however often the run was entered, and as it last took effect.

    `roles` has the calls whose work has not been wholly undone or left out, by their keys.
    """

    def rank(record: Record) -> tuple[bool, ...]:
        role = roles.get(record.key)
        return (
            role is ExportRole.APPLIED,
            role is not None,
            record.effects_started,
            record.status is Status.OK,
        )

    order: list[object] = []
    standing: dict[object, Record] = {}
    slots: dict[str, object] = {}
    for records in passes:
        seen: dict[object, None] = {}
        for record in records:
            is_users = record.tool == "apply" and record.spec is None
            if record.place is None or is_users:
                continue
            own = (record.request_digest, record.place.occurrence) if record.run_name else None
            slot = slots.get(record.place.replay_of or "") or own or record.key
            slots[record.key], seen[slot] = slot, None
            old = standing.get(slot)
            if not record.place.replay_of and (old is None or rank(record) >= rank(old)):
                standing[slot] = record
        order = _interleaved(order, seen)
    return [standing[slot] for slot in order if slot in standing]


def _interleaved(earlier: list[object], later: dict[object, None]) -> list[object]:
    """Merge two orders. A call that only the earlier has stays after the call that it followed."""
    behind: dict[object, list[object]] = {}
    last: object = None
    for slot in earlier:
        if slot in later:
            last = slot
        else:
            behind.setdefault(last, []).append(slot)
    return behind.get(None, []) + [x for slot in later for x in (slot, *behind.get(slot, ()))]


class _Effects:
    """Tells how much of each call's work is still in place."""

    def __init__(self, run: RecordedRun) -> None:
        self._store = run.changes
        self._standing = StandingChanges(run.changes, run.commands, counts_unreviewed=False)
        self._applies: dict[object, list[Record]] = defaultdict(list)
        """The user's `apply` commands, by the id of the call whose changes they applied."""
        for act in run.commands:
            if act.tool == "apply" and act.status is Status.OK:
                self._applies[str(act.arguments.get("call_id"))].append(act)

    def role(self, record: Record) -> ExportRole | None:
        """None if nothing of it is."""
        applies = self._applies.get(record.call_id, [])
        own = [record] if record.effects_started else []
        if not (standing := [each for each in (*own, *applies) if not self._is_gone(each)]):
            return None
        role = ExportRole.APPLIED if self._is_whole(record, applies) else ExportRole.HALF_DONE
        result = record.result
        if any(each is not record for each in standing):
            has_failed = record.status is Status.ERROR or (result and result.exit_code)
            return ExportRole.HALF_DONE if has_failed else role
        if record.status is Status.OK:
            return role
        has_changes = result is not None and bool(result.changes)
        return ExportRole.HALF_DONE if has_changes or record.status is Status.UNKNOWN else None

    def _is_gone(self, record: Record) -> bool:
        """Whether it was wholly undone, or left out of its draft."""
        may_be = record.details.drafted or undo_marks.is_undone(self._store.folder / record.key)
        return may_be and not self._standing.of(record.key)

    def _is_whole(self, record: Record, applies: Sequence[Record]) -> bool:
        """Whether all of its changes were applied, at once or in parts, and none is undone."""
        parts = [self._store.change_set(each.key).load() for each in (record, *applies)]
        standing = {entry.path for part in parts for entry in self._standing.of(part.key)}
        if not _files(entry for part in parts for entry in part.seen_by_run) <= standing:
            return False
        if not applies:
            is_undone_in_part = undo_marks.undone_part(parts[0].home) - standing
            return not (record.details.in_part or is_undone_in_part)
        kept, is_all = _files(parts[0].staged), any(not a.arguments.get("paths") for a in applies)
        return is_all or bool(kept and kept <= standing)


def _files(entries: Iterable[Entry]) -> set[str]:
    """The paths, bar folders and new dates, which applying skips if they are not needed."""
    return {
        entry.path
        for entry in entries
        if not entry.is_mtime_only
        if any(node and node.form is not Form.FOLDER for node in (entry.before, entry.after))
    }


def _for_variables(
    records: list[Record], roles: dict[str, ExportRole]
) -> Iterator[tuple[str, ExportRole]]:
    """Any mention of a name may change its value, so a step that shares one is needed."""
    ran = [r for r in records if r.traits.keeps_variables and r.place and r.place.effect]
    while ran and roles.get(ran[-1].key) is not ExportRole.APPLIED:
        ran.pop()
    names = {record.key: _names(record) for record in ran}
    needed = {r.key for r in ran if roles.get(r.key) is ExportRole.APPLIED}
    spare = {r.key for r in ran if r.status is Status.OK and not r.effects_started} - needed
    wanted = {name for key in needed for name in names[key][0]}
    while more := {key for key in spare if _shares(names[key][0], wanted)}:
        spare, needed = spare - more, needed | more
        wanted.update(*(names[key][0] for key in more))
        yield from ((key, ExportRole.VARIABLES) for key in more)
    later: set[str] = set()
    for record in reversed(ran):
        used, bound = names[record.key]
        if record.key in needed:
            later = (later | used) - bound
        elif record.key not in spare and record.key not in roles and bound & later:
            yield record.key, ExportRole.LOST_VARIABLES


def _shares(names: set[str], wanted: set[str]) -> bool:
    return bool(names & wanted) or _ANYTHING in names | wanted


def _names(record: Record) -> tuple[set[str], set[str]]:
    """The names that a call's code mentions, and those of them that it binds."""
    read, bound = set[str](), set(record.inputs)
    for node in ast.walk(parsed(without_magic(str(record.arguments["code"]))) or ast.Pass()):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                read.add(_ANYTHING if name in _DYNAMIC else name)
            case ast.alias(name=name, asname=alias):
                bound.add(alias or name.partition(".")[0])
                read.add(name.partition(".")[0])
            case ast.ImportFrom(module=str(name)):
                read.add(name.partition(".")[0])
            case (
                ast.Name(id=name)
                | ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.MatchAs(name=str(name))
            ):
                bound.add(name)
    return read - _COMMON | bound, bound
