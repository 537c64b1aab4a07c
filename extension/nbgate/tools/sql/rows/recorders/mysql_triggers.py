"""Which tables MySQL's triggers can write, going by the text of their bodies."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from nbgate.tools.sql.rows.catalog import Event, ServerTable, Trigger
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.databases.mysql_values import string

EVERY_EVENT: tuple[Event, ...] = ("INSERT", "UPDATE", "DELETE")

_NAME = r"(?:`[^`]+`|[\w$]+)"
_WRITE = re.compile(
    rf"\b(?P<verb>INSERT|REPLACE|(?<!KEY )(?<!FOR )UPDATE|DELETE)\b(?!\s*\()"
    rf"(?:\s+(?:LOW_PRIORITY|IGNORE|INTO|FROM)\b)*\s*(?:(?P<namespace>{_NAME})\.)?(?P<name>{_NAME})"
    rf"\s*(?:\((?P<columns>[^)]*)\))?(?P<rest>[^;]*)",
    re.IGNORECASE,
)
_JOINS = re.compile(r"(?:(?!\b(?:SET|WHERE)\b).)*?(,|\b(JOIN|USING|FROM)\b)", re.I | re.DOTALL)
_READ = re.compile(rf"\b(?:FROM|JOIN)\s+(?:(?P<namespace>{_NAME})\.)?(?P<name>{_NAME})", re.I)
_NO_CODE = re.compile(r"""(['"])(?:\\.|(?!\1).)*\1|/\*.*?\*/|(?:-- |#)[^\n]*""", re.DOTALL)
_EVENT_OF: dict[str, Event] = {event: event for event in EVERY_EVENT}
_CALLED = re.compile(rf"({_NAME})\s*\(")


@dataclass
class TriggerReach:
    """The tables that some triggers, and all that those set off, may write."""

    whole: dict[str, ServerTable] = field(default_factory=dict)
    appended: dict[str, ServerTable] = field(default_factory=dict)
    """Those that only get new rows, which the server numbers."""
    is_complete: bool = True
    """False if a body is hidden from this login, calls a routine, or is too hard to follow."""

    @property
    def tables(self) -> list[ServerTable]:
        return list((self.appended | self.whole).values())


def trigger_reach(
    database: RowDatabase, fired: Iterable[tuple[ServerTable, Collection[Event]]]
) -> TriggerReach:
    reach, pending, seen = TriggerReach(), list(fired), set()
    for table, events in pending:
        for trigger in table.triggers:
            if (table.label, trigger.name) in seen or not set(events) & set(trigger.events):
                continue
            seen.add((table.label, trigger.name))
            reach.is_complete &= bool(trigger.body) and not _calls(database, trigger.body)
            for write in _WRITE.finditer(trigger.body):
                namespace = (write["namespace"] or table.namespace).strip("`")
                written = database.table(namespace, write["name"].strip("`"))
                is_joined = write["verb"].upper() in EVERY_EVENT[1:] and _JOINS.match(write["rest"])
                if written is None or written.unreadable or is_joined:
                    reach.is_complete = False
                elif _appends(written, write):
                    reach.appended[written.label] = written
                    pending.append((written, ["INSERT"]))
                else:
                    reached = [database.readable(*place) for place in database.reach(written)]
                    reach.whole |= {each.label: each for each in reached}
                    pending.append((written, EVERY_EVENT))
    return reach


def tables_used(
    database: RowDatabase, table: ServerTable, trigger: Trigger
) -> list[tuple[ServerTable, Event | None]]:
    """The tables that its body plainly names, each with the kind of write if that is plain too."""
    code, used = _NO_CODE.sub(" ", trigger.body), []
    for found in (*_WRITE.finditer(code), *_READ.finditer(code)):
        namespace = (found["namespace"] or table.namespace).strip("`")
        if named := database.table(namespace, found["name"].strip("`")):
            used.append((named, _EVENT_OF.get(found.groupdict().get("verb", "").upper())))
    return used


def serial_key(table: ServerTable) -> str | None:
    is_serial = len(table.key) == 1 and table.column(table.key[0]).is_serial
    return table.key[0] if is_serial else None


def _appends(table: ServerTable, write: re.Match[str]) -> bool:
    key, named = serial_key(table), re.findall(r"[\w$]+", (write["columns"] or "").lower())
    is_plain = write["verb"].upper() == "INSERT" and "DUPLICATE" not in write["rest"].upper()
    return bool(key and named and is_plain and key.lower() not in named and "select" not in named)


def _calls(database: RowDatabase, body: str) -> bool:
    if re.search(r"\bCALL\b", body, re.IGNORECASE):
        return True
    names = ", ".join(string(name.strip("`")) for name in {"", *_CALLED.findall(body)})
    query = f"SELECT 1 FROM information_schema.routines WHERE routine_name IN ({names})"
    return bool(database.engine.query(query))
