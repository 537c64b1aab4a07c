"""Hold what the callers were told against the store, the audit log and the files."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

from benchmarks.load.agent import APPENDS, STATUS
from benchmarks.load.rig import Member, Receipt
from tests.support.site import Site


def query(site: Site, text: str) -> list[tuple]:
    with closing(
        sqlite3.connect(f"{(site.store / 'journal.db').as_uri()}?mode=ro", uri=True)
    ) as db:
        return db.execute(text).fetchall()


def check_store(site: Site, receipts: Sequence[Receipt]) -> Iterator[str]:
    """`receipts` are those of every call that was made."""
    wrong = [r for r in receipts if r.status != STATUS.get(r.kind, "ok")]
    if wrong:
        yield f"{len(wrong)} calls ended otherwise than they should, such as {wrong[0]}"
    stored = query(site, "SELECT call_id, status FROM calls")
    yield from _differences("records", [(r.call_id, r.status) for r in receipts], stored)
    audited = query(site, "SELECT kind, json_extract(data, '$.call_id') FROM audit")
    due = [("denial", r.call_id) for r in receipts if r.status == "denied"]
    due += [("answer", r.call_id) for r in receipts if r.kind in ("approved", "rejected")]
    yield from _differences("audit entries", due, [entry for entry in audited if entry[1]])
    verified = site.cli("audit", "verify")
    if verified.returncode:
        yield f"audit verify said: {verified.stdout}{verified.stderr}"


def check_files(member: Member) -> Iterator[str]:
    due = [(r.kind, r.mark) for r in member.receipts()]
    due = [effect for effect in due if effect[0] in (*APPENDS, "write_file", "approved")]
    found = [(file.parent.name, file.read_text()) for file in member.folder.glob("*/*")]
    for log in member.folder.glob("*.log"):
        found += [(log.stem, mark) for mark in log.read_text().split() if mark != "END"]
    yield from _differences(f"effects of {member.name}", due, found)


def _differences(what: str, due: Sequence[object], found: Sequence[object]) -> Iterator[str]:
    lost, surplus = Counter(due) - Counter(found), Counter(found) - Counter(due)
    for how, items in (("lost", lost), ("doubled or stray", surplus)):
        if items:
            yield f"{items.total()} {what} are {how}, such as {next(iter(items))}"
