"""The subcommands of `%tool` that ask the gate something, and show a report."""

from contextlib import suppress
from dataclasses import replace

from IPython.core.error import UsageError

from nbgate.client import reports
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.reports import TableReport
from nbgate.core import protocol
from nbgate.core.check import Check, Health
from nbgate.core.confirmation import Confirmation
from nbgate.core.enums import Mode
from nbgate.core.errors import GateError
from nbgate.core.governance import Grant, TrustReport
from nbgate.core.record import ModeReport, ToolInfo
from nbgate.notebook.errors import expect

_shown_for_trust: dict[str, str] = {}


def tools_of(
    surface: Surface, *, connect: bool = True, wanted: str | None = None
) -> dict[str, ToolInfo]:
    query = protocol.ListTools(caller=surface.caller(), connect=connect, wanted=wanted)
    return {info.name: info for info in link().query(query, list[ToolInfo])}


def with_problems(report: TableReport, surface: Surface) -> TableReport:
    """Add a note for each broken policy file to a report, whatever the report is about."""
    with suppress(GateError):
        problems = link().query(protocol.UseMode(caller=surface.caller()), ModeReport).problems
        said = {*report.notes, *(cell for row in report.rows for cell in row)}
        return replace(report, notes=(*report.notes, *(p for p in problems if p not in said)))
    return report


def list_command(words: list[str], surface: Surface) -> TableReport:
    expect(not words, "list")
    report = reports.tools(list(tools_of(surface).values()))
    troubles = link().query(protocol.ListTroubles(caller=surface.caller()), list[str])
    return replace(report, notes=tuple(troubles))


def show_command(words: list[str], surface: Surface) -> TableReport:
    expect(len(words) == 1, "show TOOL")
    tools = tools_of(surface, wanted=words[0])
    if words[0] not in tools:
        raise UsageError(f"There is no tool {words[0]}. The tools are: {', '.join(tools)}.")
    return reports.tool(tools[words[0]])


def pending_command(words: list[str], surface: Surface) -> TableReport:
    expect(not words, "pending")
    report = reports.pending(link().query(protocol.ListPending(), list[Confirmation]))
    return replace(report, inbox=link().query(protocol.FindInbox(), str))


def mode_command(words: list[str], surface: Surface) -> TableReport:
    word = " ".join(words).lower()
    expect(word in ("", "--reset", *Mode), f"mode [{' | '.join(Mode)} | --reset]")
    mode = Mode(word) if word in tuple(Mode) else None
    query = protocol.UseMode(caller=surface.caller(), switch_to=mode, reset=word == "--reset")
    return reports.mode(link().query(query, ModeReport))


def grants_command(words: list[str], surface: Surface) -> TableReport:
    revokes = words[:1] in (["revoke"], ["--revoke"]) and len(words) > 1
    expect(revokes or not words, "grants [revoke ID ... | revoke all]")
    query, ids = protocol.ListGrants(caller=surface.caller()), tuple(words[1:])
    if ids == ("all",):
        ids = tuple(grant.grant_id for grant in link().query(query, list[Grant]))
    return reports.grants(link().query(query.model_copy(update={"revoke": ids}), list[Grant]))


def trust_command(words: list[str], surface: Surface) -> TableReport:
    expect(words in ([], ["--yes"], ["--revoke"]), "trust [--yes | --revoke]")
    query = protocol.Trust(caller=surface.caller(), revoke=words == ["--revoke"])
    report = link().query(query, TrustReport)
    if words == ["--yes"]:
        seen = _shown_for_trust.get(report.file, report.sha256)
        report = link().query(protocol.Trust(caller=surface.caller(), accept=seen), TrustReport)
        _shown_for_trust.pop(report.file, None)
    elif not report.trusted:
        _shown_for_trust[report.file] = report.sha256
    return reports.trust(report, "To trust it as shown, run `%tool trust --yes`.")


def doctor_command(words: list[str], surface: Surface) -> TableReport:
    expect(not words, "doctor")
    where = "in the Jupyter server" if link().server else "in a child process of this one"
    ours = [
        Check(name="gate", health=Health.OK, detail=where),
        Check(name="asks by", health=Health.OK, detail=surface.route()),
    ]
    return reports.doctor(
        ours + link().query(protocol.Doctor(caller=surface.caller()), list[Check])
    )
