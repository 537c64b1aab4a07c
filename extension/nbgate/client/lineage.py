"""A file's lineage as a tree of text."""

from collections.abc import Iterator

from nbgate.core.lineage import CallLineage, FileLineage
from nbgate.core.text import one_line, reveal

_CODE_LINES = 6


def facts(call: CallLineage) -> str:
    when = call.created_at.astimezone().strftime("%Y-%m-%d %H:%M")
    run = f"run {call.run_name}" if call.run_name else ""
    return " · ".join(filter(None, (call.approval, when, run, f"call {call.call_id}")))


def code_lines(call: CallLineage) -> tuple[list[str], list[str]]:
    """The start of the call's code, and the rest."""
    lines = call.code.strip("\n").split("\n")
    return lines[:_CODE_LINES], lines[_CODE_LINES:]


def text(file: FileLineage) -> str:
    return "\n".join(_lines(file))


def _lines(file: FileLineage) -> Iterator[str]:
    yield one_line(file.path, 4096) + (f"  [{file.note}]" if file.note else "")
    if (call := file.writer) is None:
        return
    yield f"└─ {call.tool} · {one_line(facts(call), 500)}"
    start, rest = code_lines(call)
    more = [f"… {len(rest):,} more lines"] if rest else []
    yield from (f"   │ {reveal(line)}" for line in (*start, *more))
    yield from (f"   │ ({one_line(note, 500)})" for note in call.notes)
    for number, source in enumerate(call.sources, 1):
        first, *others = _lines(source)
        is_last = number == len(call.sources)
        yield f"   {'└' if is_last else '├'}─ {first}"
        yield from (f"   {' ' if is_last else '│'}  {line}" for line in others)
