"""`%tool log` and `%tool export`."""

from argparse import ArgumentTypeError
from collections.abc import Sequence
from typing import Any

from nbgate.client import export_file, reports
from nbgate.client import timeline as layout
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.reports import TableReport
from nbgate.core.protocol import ExportRun, ListCalls, ShowRun
from nbgate.core.record import LogRow
from nbgate.core.timeline import Export, Timeline, TimelineStep
from nbgate.notebook.display.markup import report_html
from nbgate.notebook.display.timeline import timeline_html
from nbgate.notebook.errors import MagicParser
from nbgate.notebook.runs import entered_run

_PLAIN_COLUMNS = ("call_id", "tool", "summary", "arguments", "duration_ms", "reason", "rule")
_TEXT_COLUMNS = ("status", "decider", "risk_level", "answered_by", "agent", "run_name")
_STEP_COLUMNS = ("ended_at", "waited_ms", "changes", "undone", "replayed_from", "untrusted")
_MORE = "`%tool log -n 20` lists the latest calls of all runs."


class Log:
    """What `%tool log` shows. `df` has a row for each call."""

    def __init__(self, calls: Sequence[LogRow], text: str, html: str, *, of_run: bool) -> None:
        self._calls, self._text, self._html, self._of_run = calls, text, html, of_run

    @property
    def df(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise ImportError("`df` needs pandas: pip install 'nbgate[data]'") from None
        columns = ["created_at", *_PLAIN_COLUMNS, *_TEXT_COLUMNS]
        columns = ["step", *columns, *_STEP_COLUMNS] if self._of_run else columns
        frame = pandas.DataFrame([_fields(call) for call in self._calls], columns=columns)
        for name in {"created_at", "ended_at", "replayed_from"}.intersection(columns):
            frame[name] = pandas.to_datetime(frame[name], utc=True)
        return frame.astype({"duration_ms": float} | ({"step": "Int64"} if self._of_run else {}))

    def _repr_html_(self) -> str:
        return self._html

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Log of {len(self._calls):,} calls>"


def _fields(call: LogRow) -> dict[str, object]:
    fields = dict(call) | {
        name: (word := getattr(call, name)) and str(word) for name in _TEXT_COLUMNS
    }
    if isinstance(call, TimelineStep):
        fields |= {"waited_ms": call.waited * 1000, "changes": [c.path for c in call.changes]}
    return fields


def _count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def log_command(words: list[str], surface: Surface, problems: tuple[str, ...]) -> Log:
    parser = MagicParser("The form is `%tool log [--run NAME | [-n N] [--all]]`: {}.")
    parser.add_argument("--run")
    parser.add_argument("-n", "--limit", type=_count)
    parser.add_argument("--all", action="store_true")
    given, caller = parser.parse_args(words), surface.caller()
    if given.all or given.limit is not None:
        if given.run is not None:
            parser.error("--run shows a whole run")
        limit = 20 if given.limit is None else given.limit
        query = ListCalls(caller=None if given.all else caller, limit=limit)
        calls = link().query(query, list[LogRow])
        table = reports.log(calls).noting(*problems)
        return Log(calls, table.text(), report_html(table), of_run=False)
    run = link().query(
        ShowRun(caller=caller, name=given.run, run_id=entered_run(surface)), Timeline
    )
    notes = (*([_MORE] if run.steps and not run.name else []), *problems)
    text = layout.report(run).noting(*notes).text()
    return Log(run.steps, text, timeline_html(run, notes), of_run=True)


def export_command(words: list[str], surface: Surface) -> TableReport:
    parser = MagicParser("The form is `%tool export [--run NAME] [--reads] [--force] [FILE]`: {}.")
    parser.add_argument("file", nargs="?")
    parser.add_argument("--run")
    parser.add_argument("--reads", action="store_true")
    parser.add_argument("--force", action="store_true")
    given = parser.parse_args(words)
    query = ExportRun(
        caller=surface.caller(),
        name=given.run,
        run_id=entered_run(surface),
        folder=export_file.folder_of(given.file),
        reads=given.reads,
    )
    return export_file.write(link().query(query, Export), given.file, force=given.force)
