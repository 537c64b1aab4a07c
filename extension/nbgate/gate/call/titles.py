"""Title a past call by what it did, for a list of calls."""

from collections import Counter
from collections.abc import Sequence

from nbgate.core.record import Record
from nbgate.core.result import ChangeKind
from nbgate.core.text import one_line
from nbgate.tools.formatting import listed

_MAX_TITLE = 120
_MAX_NAMED = 2
_PREAMBLE = ("import ", "from ", "#!", "set -", "%")


def title_of(record: Record) -> str:
    """The call's summary. Code that is too long for that is named by the files that it touched."""
    if not (code := _unshown_code(record)):
        return record.summary or record.tool
    return one_line(
        f"{record.tool.capitalize()}: {_files_touched(record) or _first_statement(code)}",
        _MAX_TITLE,
    )


def distinct_titles(records: Sequence[Record]) -> list[str]:
    """As `title_of`. Scripts that would share a title also get a line that tells them apart."""
    titles = [title_of(record) for record in records]
    scripts = [[line.strip() for line in _unshown_code(record).splitlines()] for record in records]
    pairs = list(zip(titles, scripts, strict=True))
    sharing = Counter(titles)
    uses = Counter((title, line) for title, lines in pairs for line in set(lines))

    def told_apart(title: str, lines: list[str]) -> str:
        own = "\n".join(line for line in lines if line and uses[title, line] < sharing[title])
        return f"{title} · {_first_statement(own)}" if own else title

    return [told_apart(title, lines) for title, lines in pairs]


def _unshown_code(record: Record) -> str:
    """The call's code, unless its summary has all of that."""
    main = record.spec.main_argument if record.spec and record.traits.runs_code else None
    code = str(record.arguments.get(main or "", "")).strip()
    return "" if code in record.summary else code


def _files_touched(record: Record) -> str:
    if record.result is None:
        return ""
    changes = record.result.changes
    changed = {change.path for change in changes}
    paths_by_verb = {
        "read": [path for path in record.result.reads if path not in changed],
        "wrote": [change.path for change in changes if change.kind is not ChangeKind.DELETED],
        "deleted": [change.path for change in changes if change.kind is ChangeKind.DELETED],
    }
    said = [f"{verb} {listed(paths, _MAX_NAMED)}" for verb, paths in paths_by_verb.items() if paths]
    whole = "; ".join(said)
    # If there is no room for all, what it changed matters more than what it read.
    return (
        "; ".join(said[1:])
        if len(whole) > _MAX_TITLE - 10 and paths_by_verb["read"] and changes
        else whole
    )


def _first_statement(code: str) -> str:
    """The first comment or statement that is not a preliminary."""
    lines = [line.strip() for line in code.splitlines() if line.strip()]
    work = [line for line in lines if not line.startswith(_PREAMBLE)] or lines
    return work[0].lstrip("# ") if work[0].startswith("#") else f"{work[0]} …"
