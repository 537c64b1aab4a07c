"""One past call in full, with what can still be done about its changes."""

from datetime import datetime
from functools import partial

from nbgate.changes.store import undo_marks
from nbgate.core.choices import FileChoice
from nbgate.core.confirmation import Confirmation
from nbgate.core.diff import Diff
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lineage import CallLineage
from nbgate.core.model import Frozen
from nbgate.core.record import Record
from nbgate.core.result import Change
from nbgate.core.review import ReviewState
from nbgate.diffs.choices import choices_by_name
from nbgate.gate.admin.aftermath import Aftermath, LinkedCall, Since
from nbgate.gate.admin.lineage import Lineage
from nbgate.gate.approval.diff_task import RESULT_SECONDS, DiffTask
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.titles import title_of
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.services import Services
from nbgate.tools.change_actions import changes_of, name_of
from nbgate.tools.notebooks.live_edit import KeptSplices


class Original(Frozen):
    """The call whose result a replayed call was given."""

    key: str
    created_at: datetime


class ChangeStatus(Frozen):
    """Whether a call's changes can still be undone or applied."""

    in_effect: bool = False
    """Whether it changed files, and has not been wholly undone."""
    undone: bool = False
    undone_part: tuple[Change, ...] = ()
    """The changes that have been undone, if those are only some."""
    kept: tuple[Change, ...] = ()
    """Changes that were not applied, and still can be."""
    undo_choices: tuple[FileChoice, ...] = ()
    apply_choices: tuple[FileChoice, ...] = ()
    """The checkboxes for undoing or applying only some files."""
    shown: Diff | None = None
    """The diff of the kept changes, if no card has shown it."""


class CallDetails(Frozen):
    """Everything that the inbox shows about one call."""

    record: Record
    title: str
    since: Since | None
    linked: list[LinkedCall]
    confirmations: list[Confirmation]
    reviews: list[list[str]]
    """Each review, as lines of text."""
    original: Original | None
    is_own: bool
    can_overrule: bool
    remains: ChangeStatus
    lineage: CallLineage | None


def call_details(services: Services, key: str) -> CallDetails:
    journal = services.journal
    record = journal.history.get(key)
    if record is None:
        raise GateError(ErrorCode.NOT_FOUND, "There is no such call in the journal.")
    replay_of = record.place and record.place.replay_of
    first = journal.history.get(replay_of) if replay_of else None
    is_own = record.user == journal.database.user
    asked = journal.confirmations.of_call(key, user=record.user)
    can_act = is_own and record.status.final
    aftermath = Aftermath(services, {key: record.workspace} if is_own else {})
    remains = (
        change_status(services, record, aftermath, with_choices=True) if can_act else ChangeStatus()
    )
    was_shown = any(c.shown and c.shown.complete and c.changes == remains.kept for c in asked)
    if remains.kept and not was_shown:
        remains = remains.model_copy(update={"shown": _shown(services, record, remains.kept)})
    return CallDetails(
        record=record,
        title=aftermath.title(key) or title_of(record),
        since=aftermath.since(key) if is_own else None,
        linked=aftermath.linked(key),
        confirmations=asked,
        reviews=[one.review.lines() for one in asked if one.review],
        original=Original(key=first.key, created_at=first.created_at) if first else None,
        is_own=is_own,
        can_overrule=can_act
        and any(
            r.opinion.stand is ReviewState.REJECTED and not r.overruled
            for r in journal.reviews.of_call(key)
        ),
        remains=remains,
        lineage=_lineage(services, first or record) if can_act else None,
    )


def _lineage(services: Services, record: Record) -> CallLineage | None:
    policy = services.policy(record.caller)
    change_store = services.workspaces.change_store(policy, record.workspace)
    return Lineage(services.journal, policy, change_store).of_call(record)


def change_status(
    services: Services, record: Record, aftermath: Aftermath, *, with_choices: bool = False
) -> ChangeStatus:
    """With `with_choices`, it has the checkboxes too."""
    try:
        policy = services.policy(record.caller)
        change_store = services.workspaces.change_store(policy, record.workspace)
        change_set = change_store.change_set(record.key).load()
        in_effect = change_set.is_in_effect
        standing = change_set.in_effect()
        restored = undo_marks.undone_part(change_set.home)
        staged = () if change_store.has_expired(record.key) else change_set.staged
    except OSError:
        return ChangeStatus()
    cells = KeptSplices(services.workspaces.cache_of(record.workspace))
    if record.details.cell_edit:
        in_effect = in_effect or bool(cells.in_effect(record.key))
    had_effect = change_set.made or change_set.undoable_rows or cells.is_undone(record.key)
    names, changes = partial(name_of, policy=policy), changes_of(staged, policy)
    kept = aftermath.unapplied(record.key, changes)
    applied = {change.path for change in changes} - {change.path for change in kept}
    waiting = [entry for entry in staged if names(entry.path) not in applied]
    return ChangeStatus(
        undo_choices=choices_by_name(standing, names) if with_choices else (),
        apply_choices=choices_by_name(waiting, names) if with_choices else (),
        in_effect=in_effect,
        undone=bool(had_effect) and not in_effect,
        undone_part=changes_of((e for e in change_set.made if e.path in restored), policy),
        kept=kept,
    )


def _shown(services: Services, record: Record, kept: tuple[Change, ...]) -> Diff | None:
    """The diff of unapplied changes, so that nobody has to apply them unseen."""
    if record.spec is None or record.verdict is None:
        return None
    policy, names = services.policy(record.caller), {change.path for change in kept}
    change_store = services.workspaces.change_store(policy, record.workspace)
    try:
        change_set = change_store.change_set(record.key).load()
    except OSError:
        return None
    applied = {change.path for change in changes_of(change_set.staged, policy)} - names
    entries = [entry for entry in change_set.staged if name_of(entry.path, policy) not in applied]
    evaluation = Evaluation(
        services.contexts.build(record.call, record.spec, policy, change_set), record.verdict, None
    )
    return Scrubber.of(policy).clean(DiffTask(evaluation, entries).close(RESULT_SECONDS))
