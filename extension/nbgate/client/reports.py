"""Reports for the magics and the command line, as tables that either can render."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nbgate.client.text_card import how_to_reuse, local_time
from nbgate.core.check import Check
from nbgate.core.confirmation import Confirmation
from nbgate.core.governance import Grant, TrustReport
from nbgate.core.record import Explanation, LogRow, ModeReport, ToolInfo
from nbgate.core.schema import json_types
from nbgate.core.text import one_line, reveal
from nbgate.core.tool import ToolSource


@dataclass(frozen=True)
class TableReport:
    """A title, a table and notes, which render as plain text or as HTML."""

    title: str = ""
    columns: tuple[str, ...] = ()
    rows: Sequence[tuple[str, ...]] = ()
    notes: tuple[str, ...] = ()
    inbox: str = ""
    """The inbox's URL, shown as a link in HTML."""

    def noting(self, *notes: str) -> "TableReport":
        return replace(self, notes=(*self.notes, *notes))

    def text(self) -> str:
        table = [[one_line(cell, 10_000) for cell in row] for row in (self.columns, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table if self.rows]
        return "\n".join(filter(None, (reveal(self.title), *lines, *map(reveal, self.notes))))


def tools(infos: Sequence[ToolInfo]) -> TableReport:
    def about(tool: ToolInfo) -> str:
        first = tool.description.partition("\n")[0].partition(". ")[0].rstrip(".")
        if tool.source is ToolSource.SKILL and not tool.executable:
            return one_line(f"(a skill) {first}", 120)
        return one_line(first, 120) if tool.executable else "(declared, but not registered here)"

    rows = [(t.name, t.risk_level, t.effect, t.decision, about(t)) for t in infos]
    return TableReport("", ("tool", "risk", "effect", "policy", "what it does"), rows)


def tool(info: ToolInfo) -> TableReport:
    schema, rows = info.input_schema, []
    for name, field in schema.get("properties", {}).items():
        needed = name in schema.get("required", ()) or name in info.required
        kinds = " or ".join(sorted(json_types(field) - {"null"})) or "any"
        about = field.get("description", "") if isinstance(field, dict) else ""
        rows.append((name, kinds, "required" if needed else "optional", " ".join(about.split())))
    facts = (
        f"Risk {info.risk_level}, effect {info.effect}. Policy for a usual call: {info.decision}."
    )
    return TableReport(
        f"{info.name}: {info.description}", ("argument", "type", "", ""), rows, (facts,)
    )


def pending(waiting: Sequence[Confirmation]) -> TableReport:
    rows = [
        (c.confirmation_id, c.tool, c.risk_level, local_time(c.expires_at), one_line(c.summary, 80))
        for c in waiting
    ]
    columns = ("confirmation", "tool", "risk", "expires", "what will happen")
    notes = tuple(how_to_reuse(c) for c in waiting if c.reuse)
    notes += tuple(f"{c.confirmation_id} is being reviewed." for c in waiting if c.is_under_review)
    return TableReport("" if rows else "Nothing is waiting.", columns, rows, notes)


def log(calls: Sequence[LogRow]) -> TableReport:
    def row(call: LogRow) -> tuple[str, ...]:
        took = f"{max(call.duration_ms, 1):,.0f} ms" if call.duration_ms else ""
        what = one_line(call.summary or call.tool, 70)
        decided = " ".join(filter(None, (call.decider, call.rule and f"({call.rule})")))
        who = [one_line(call.user or "", 40)] if in_team else []
        return (local_time(call.created_at), *who, call.call_id, call.status, decided, took, what)

    in_team = any(call.user for call in calls)
    columns = (
        "when",
        *(["user"] if in_team else []),
        "call",
        "status",
        "decided by",
        "took",
        "what",
    )
    return TableReport("" if calls else "No calls yet.", columns, [row(call) for call in calls])


def doctor(checks: Sequence[Check]) -> TableReport:
    return TableReport(
        "", ("check", "result", "detail"), [(c.name, c.health, c.detail) for c in checks]
    )


def explanation(found: Explanation) -> TableReport:
    verdict = found.verdict
    rows: list[tuple[str, ...]] = []
    for finding in verdict.findings:
        why = [f"rule {rule}: {rule.decision}" for rule in finding.rules] or [finding.reason]
        if finding.rules and finding.rules[0].decision is not finding.decision:
            why.append(finding.reason)
        rows.append((finding.label, finding.risk, finding.decision, why[0]))
        rows += [("", "", "", more) for more in why[1:]]
    outcome = f"Outcome: {verdict.decision}, in mode {verdict.mode}. {verdict.reason}"
    columns = ("action", "risk", "decision", "why")
    return TableReport(one_line(found.summary, 200), columns, rows, (outcome, *found.notices))


def mode(report: ModeReport) -> TableReport:
    cap = (f"The operator allows no mode above {report.max_mode}.",)
    capped = report.max_mode.rank < len(type(report.mode)) - 1
    return TableReport(f"The mode is {report.mode} ({report.source}).", notes=cap if capped else ())


def grants(held: Sequence[Grant]) -> TableReport:
    rows = [(g.grant_id, g.scope, local_time(g.created_at), g.permit.label) for g in held]
    title = "" if rows else "No answer is remembered in this workspace."
    notes = (
        ("To revoke: `%tool grants revoke GRANT`, or `%tool grants revoke all`.",) if rows else ()
    )
    return TableReport(title, ("grant", "for this", "since", "allows"), rows, notes)


def trust(report: TrustReport, how: str = "") -> TableReport:
    if report.trusted:
        title = f"{report.file} is trusted as it is now."
    else:
        title = f"{report.file} is not trusted, so it can only make policy stricter."
    column = "trust lets it" if report.trusted else "trusting it would let it"
    notes = [] if report.loosens else ["It loosens nothing."]
    if not report.trusted:
        notes.append(how)
    return TableReport(title, (column,), [(line,) for line in report.loosens], tuple(notes))
