"""Recover the change set of a call whose gate died, and report the state of its files and rows."""

import logging
from dataclasses import replace

from nbgate.changes.capture.layers import Layers
from nbgate.changes.change_set import ChangeSet
from nbgate.core.record import Record
from nbgate.core.result import ResultDetails
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_reads import file_writes, restored_writes
from nbgate.gate.call.intent import Intent, noted
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.workspaces import Workspaces
from nbgate.gate.writes.server_rows import trace_commit
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.tools.base import Outcome
from nbgate.tools.change_actions import changes_of
from nbgate.tools.formatting import short


def salvage(
    journal: Journal,
    workspaces: Workspaces,
    layers: Layers,
    log: logging.Logger,
    record: Record,
    reason: str,
) -> CallOutcome:
    policy = workspaces.policy(record.caller)
    change_store = workspaces.change_store(policy, record.workspace)
    change_set = change_store.change_set(record.key)
    try:
        stuck = change_set.recover()
        intent = noted(change_set)
        if change_set.made_rows and not change_set.applied:
            return _of_rows(journal, policy, change_set, intent, reason)
        if not (change_set.staged or change_set.applied or change_set.drafted):
            for view in layers.left_by(record.key):
                change_set.stage(view.changes())
        if intent:
            intent.record(change_set, journal)
        if intent and not change_set.applied:
            change_set.discard()  # What it came from is still there.
    except OSError as error:
        log.error("The changes of call %s were not recovered: %s", record.call_id, error)
        # The dead gate's layers are about to be removed.
        left = layers.left_by(record.key)
        said = [f"{reason} Its changes could not be recovered."]
        if places := [p for view in left for p in view.set_aside(change_store.folder.parent)]:
            said.append(f"The files that it wrote are in {', '.join(map(str, places))}.")
            said += change_store.take_in_set_aside(places)
        return outcomes.cut_off(" ".join(said), True)
    _index(journal, record, change_set, intent)
    was_staged = bool(change_set.staged)
    dropped = change_set.close() if change_set.home.exists() else []
    if change_set.drafted:
        text = f"{reason} Its changes had gone into the draft, but its output was lost."
        end = outcomes.with_details(outcomes.of_outcome(Outcome(text)), drafted=True)
    elif change_set.applied:
        which = "that the user chose had" if was_staged else "had all"
        text = f"{reason} Its changes {which} been applied, but its output was lost."
        known = {"in_part": was_staged, "tables": change_set.changed_tables}
        details = ResultDetails.model_validate(known | (intent.details if intent else {}))
        end = outcomes.of_outcome(Outcome(" ".join([text, *dropped]), details=details))
    else:
        end = _not_applied(policy, record, change_set, intent, stuck, reason, dropped)
    changes = changes_of(change_set.seen_by_run, policy)
    return replace(end, outcome=replace(end.outcome, changes=changes))


def _not_applied(
    policy: Policy,
    record: Record,
    change_set: ChangeSet,
    intent: Intent | None,
    stuck: list[str],
    reason: str,
    dropped: list[str],
) -> CallOutcome:
    said = [reason]
    if change_set.written:
        said.append("It had written some files, which the user can undo.")
    if change_set.staged:
        said.append("Its staged changes were not applied. The user can still apply them.")
    said += [
        f"{short(policy.display(path))} was half applied and has been edited since, so its "
        "earlier version is left near it under a name that ends in .old."
        for path in stuck
    ]
    said += dropped
    # Applying was taken back whole, so only a write or a connection is in doubt.
    in_doubt = record.effects_started and (
        not (change_set.staged or intent) or record.connected or change_set.written
    )
    # A commit on a server is only sent once its rows have taken the place of the card's.
    if change_set.rows and change_set.rows.is_proposal and not change_set.rows.obstacle:
        in_doubt = False
    return outcomes.cut_off(" ".join(said), bool(in_doubt or stuck))


def _of_rows(
    journal: Journal, policy: Policy, change_set: ChangeSet, intent: Intent | None, reason: str
) -> CallOutcome:
    """For a write or an undo that had come to its commit. An undo's files come after that."""
    assert change_set.rows is not None
    name, had_files = change_set.rows.source, bool(change_set.staged)
    has_committed = trace_commit(policy, change_set)
    if intent and has_committed:
        intent.record(change_set, journal)
    change_set.discard()
    change_set.close()
    if has_committed is None:
        return outcomes.cut_off(f"{reason} {name} could not tell whether it was committed.", True)
    if not has_committed:
        return outcomes.cut_off(f"{reason} {name} confirms that it was rolled back.", False)
    if had_files:
        text = f"{reason} {name} confirms that the rows were restored, but no file was. Undo again."
        end = outcomes.not_done(text)
    else:
        text = f"{reason} {name} confirms that it was committed, but its output was lost."
        end = outcomes.of_outcome(Outcome(text))
    return outcomes.with_details(end, tables=change_set.changed_tables)


def _index(journal: Journal, record: Record, change_set: ChangeSet, intent: Intent | None) -> None:
    """Journal the files that it wrote, unless it did so itself, or they would lose their taint."""
    files, key = journal.files, record.key
    if intent and record.tool != "apply":
        writes = restored_writes(files, key, change_set.seen_by_run)
    else:
        applied = filter(None, map(journal.calls.get, intent.linked if intent else ()))
        tainted = any(journal.runs.state(call.run_id).tainted for call in (record, *applied))
        writes = file_writes(files, key, change_set, frozenset(), tainted=tainted)
    if writes and all(write.call_key != key for write in files.writes(writes[0].path)):
        files.save(key, None, writes)
