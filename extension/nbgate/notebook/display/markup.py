"""The static HTML of a cell. Every piece of text that comes in is escaped here."""

from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.resources import files

from nbgate.client.reports import TableReport
from nbgate.core.text import reveal
from nbgate.notebook.display.colours import to_html


@cache
def _style(name: str) -> str:
    return " ".join(files("nbgate_widgets").joinpath(name).read_text("utf-8").split())


def escaped(text: str) -> str:
    return escape(reveal(text))


def frame(html: str, *stylesheets: str) -> str:
    style = "".join(map(_style, ("static/activity.css", *stylesheets)))
    # The last two classes keep MathJax from typesetting what lies between dollar signs.
    classes = "nbgate tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{style}</style>{html}</div>'


def notice(text: str, severe: bool) -> str:
    return f'<div class="nbgate-notice{" nbgate-severe" if severe else ""}">{escaped(text)}</div>'


def row(
    status: str,
    mark: str,
    title: str,
    facts: str,
    blocks: Sequence[str],
    unfolded: bool,
    asked: str = "",
) -> str:
    """`asked` is an unfinished call's confirmation. The JupyterLab plugin finds the row by it."""
    marker = f' data-nbgate-asked="{escape(asked)}"' if asked else ""
    opened = " open" if unfolded else ""
    return (
        f'<details class="nbgate-row nbgate-{status}"{marker}{opened}><summary>'
        f'<span class="nbgate-mark">{mark}</span> '
        f'<span class="nbgate-title">{escaped(title)}</span> '
        f'<span class="nbgate-facts">{escaped(facts)}</span></summary>{"".join(blocks)}</details>'
    )


def fold(heading: str, html: str) -> str:
    return f'<details class="nbgate-fold"><summary>{escaped(heading)}</summary>{html}</details>'


def note(text: str) -> str:
    return f'<pre class="nbgate-note">{escaped(text)}</pre>'


def undo_note(text: str, key: str) -> str:
    """The button stays hidden unless the JupyterLab plugin is there to handle it."""
    button = f'<button hidden class="nbgate-undo" data-nbgate-call="{escape(key)}">Undo</button>'
    return f'<div class="nbgate-undoable">{button}{note(text)}</div>'


def screen(text: str) -> str:
    return f"<pre>{to_html(text)}</pre>"


def diff(text: str) -> str:
    kinds = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}
    spans, in_heading = [], True
    for line in text.removesuffix("\n").split("\n"):
        # Each file starts with `# ` lines and its names. Later, `--- ` is a removed line.
        names_file = in_heading and line.startswith(("--- ", "+++ "))
        in_heading = line.startswith("# ") or (names_file and line.startswith("-"))
        kind = "hunk" if names_file else kinds.get(line[:1], "same")
        spans.append(f'<span class="nbgate-{kind}">{escaped(line)}\n</span>')
    return f'<pre class="nbgate-diff">{"".join(spans)}</pre>'


def link(page: str) -> str:
    anchor = f'<a href="{escape(page)}" target="_blank">open it on its own page</a>'
    return frame(f'<div class="nbgate-facts">If the card does not show, {anchor}.</div>')


def report_html(report: TableReport) -> str:
    def cells(tag: str, row: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escaped(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "".join(cells("td", row) for row in report.rows)
    table = f"<table><thead>{cells('th', report.columns)}</thead><tbody>{body}</tbody></table>"
    lines = [f"<p>{escaped(line)}</p>" if line else "" for line in (report.title, *report.notes)]
    if report.inbox:
        lines.append(f'<p><a href="{escape(report.inbox)}" target="_blank">Open the inbox</a></p>')
    return frame(lines[0] + (table if report.rows else "") + "".join(lines[1:]))


def static(text: str) -> str:
    return f'<pre class="nbgate-static">{escaped(text)}</pre>'
