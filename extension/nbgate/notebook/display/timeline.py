"""A run's timeline as static HTML.

The bars use inline styles and literal colours, which survive the sanitising of an untrusted
notebook.
"""

from collections.abc import Sequence

from nbgate.client import timeline as layout
from nbgate.client.timeline import BarKind, TimelineRow
from nbgate.core.lifecycle import Status
from nbgate.core.text import one_line
from nbgate.core.timeline import Timeline
from nbgate.notebook.display.markup import escaped, frame

_TRACK = 240
_LOOKS: dict[BarKind, str] = {
    "running": "height:10px;background-color:#3d8fdb",
    "waiting": "height:4px;background-color:#e29a2e",
    "reviewing": "height:4px;background-color:#9a7fd1",
}
_MARKS = {Status.OK: "✓", Status.WAITING: "…", Status.RUNNING: "▸", Status.UNKNOWN: "?"}
_COLUMNS = ("Step", "What", "Time", "Took", "Outcome", "Decided by")


def timeline_html(timeline: Timeline, notes: Sequence[str] = ()) -> str:
    (title, facts), rows = layout.heading(timeline), layout.rows(timeline)
    parts = [f"<p><b>{escaped(title)}</b> {_quiet(facts)}</p>"]
    if timeline.intent:
        parts.append(f"<p>{escaped(one_line(timeline.intent, 300))}</p>")
    if rows:
        head = "".join(f'<th scope="col">{name}</th>' for name in _COLUMNS)
        parts.append(
            f'<table class="nbgate-timeline"><thead><tr>{head}</tr></thead>'
            f"<tbody>{''.join(map(_row, rows))}</tbody></table>{_legend(rows)}"
        )
    parts += [f"<p>{escaped(note)}</p>" for note in (*layout.left_out(timeline), *notes)]
    return frame("".join(parts))


def _row(row: TimelineRow) -> str:
    step = row.step
    mark = "↺" if step.replayed_from else _MARKS.get(step.status, "✕")
    facts = f"<br>{_quiet(' · '.join(row.facts))}" if row.facts else ""
    waited = f"<br>{_quiet(f'waited {layout.span(step.waited)}')}" if step.waits else ""
    cells = (
        _quiet(row.number),
        f'<span title="call {escaped(step.call_id)}">{escaped(row.title)}</span>{facts}',
        _track(row),
        layout.span(step.ran) + waited,
        f'<span class="nbgate-mark">{mark}</span> {step.status}',
        escaped(row.decided),
    )
    return f'<tr class="nbgate-{step.status}">{"".join(f"<td>{c}</td>" for c in cells)}</tr>'


def _track(row: TimelineRow) -> str:
    bars, at = [], 0
    for bar in row.bars:
        start = max(round(bar.start * _TRACK), at)
        width = max(round(bar.end * _TRACK) - start, 2)
        bars.append(_block(bar.activity, width, start - at))
        at = start + width
    return f'<div style="white-space:nowrap;min-width:{_TRACK}px">{"".join(bars)}</div>'


def _block(activity: BarKind, width: int, gap: int = 0) -> str:
    place = f"display:inline-block;vertical-align:middle;margin-left:{gap}px;width:{width}px"
    return f'<span title="{layout.LEGEND[activity]}" style="{place};{_LOOKS[activity]}"></span>'


def _legend(rows: Sequence[TimelineRow]) -> str:
    keys = [f"{_block(each, 14)} {layout.LEGEND[each]}" for each in layout.activities(rows)]
    if any(row.together for row in rows):
        keys.append(f"{layout.TOGETHER} at the same time")
    return f'<p class="nbgate-facts">{" &ensp; ".join([*keys, layout.SCALE])}</p>'


def _quiet(text: str) -> str:
    return f'<span class="nbgate-facts">{escaped(text)}</span>'
