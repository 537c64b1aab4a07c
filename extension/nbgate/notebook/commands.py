"""What each subcommand of `%tool` does."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from nbgate.client import exchange, reports
from nbgate.client.link import link
from nbgate.client.reports import Report
from nbgate.client.scope import current_run
from nbgate.core import protocol
from nbgate.core.arguments import parse_arguments
from nbgate.core.check import Check, Health
from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import GateError, GateUnreachable
from nbgate.core.governance import Grant, TrustReport
from nbgate.core.record import Explanation, ModeReport, ToolInfo
from nbgate.core.remarks import NOT_APPLIED
from nbgate.core.result import Result
from nbgate.core.text import one_line, reveal
from nbgate.core.words import Mode
from nbgate.notebook import line as lines
from nbgate.notebook import reviews
from nbgate.notebook.errors import ToolFailed, expect
from nbgate.notebook.log import Log, export_command, log_command
from nbgate.notebook.markup import report_html
from nbgate.notebook.runs import run_command
from nbgate.notebook.surface import Notebook, surface_of

COMMANDS = (
    "invoke",
    "run",
    "apply",
    "undo",
    "overrule",
    "list",
    "show",
    "explain",
    "pending",
    "log",
    "export",
    "mode",
    "grants",
    "trust",
    "doctor",
)
_OWN = {"apply": "apply CALL [PATH ...]", "undo": "undo [CALL | --run NAME]"}


def run(
    shell: InteractiveShell, line: str, body: str | None, variables: Mapping[str, object]
) -> Result | Log | None:
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if name not in COMMANDS:
        close = "".join(f" Did you mean {c}?" for c in difflib.get_close_matches(name, COMMANDS, 1))
        raise UsageError(f"%tool takes one of {', '.join(COMMANDS)}.{close} See `%tool?`.")
    try:
        commands = Commands(shell)
        if name == "invoke":
            return commands.invoke(lines.parse(rest), body, variables)
        if name == "explain":
            report = commands.explain(lines.parse(rest), body, variables)
        elif body is not None:
            raise UsageError(f"%tool {name} takes no body. Write it with one %.")
        elif name in ("apply", "undo"):
            return commands.act(name, lines.split(rest), variables)
        elif name == "log":
            return commands.log(lines.split(rest))
        elif name == "overrule":
            if not isinstance(done := commands.overrule(lines.split(rest), variables), Report):
                return done
            report = done
        else:
            report = getattr(commands, f"_{name}")(lines.split(rest))
        report = commands.with_problems(report)
    except (GateError, GateUnreachable) as error:
        raise ToolFailed(reveal(str(error))) from None
    display({"text/plain": report.text(), "text/html": report_html(report)}, raw=True)
    return None


class Commands:
    _shown_for_trust: ClassVar[dict[str, str]] = {}

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._surface = surface_of(shell)
        self._caller = self._surface.caller()

    def tools(self, *, connect: bool = True, wanted: str | None = None) -> dict[str, ToolInfo]:
        query = protocol.ListTools(caller=self._caller, connect=connect, wanted=wanted)
        return {info.name: info for info in link().query(query, list[ToolInfo])}

    def with_problems(self, report: Report) -> Report:
        """Every cell says that a policy file is broken, whatever it asked for."""
        with suppress(GateError):
            problems = link().query(protocol.UseMode(caller=self._caller), ModeReport).problems
            said = {*report.notes, *(cell for row in report.rows for cell in row)}
            return replace(report, notes=(*report.notes, *(p for p in problems if p not in said)))
        return report

    def invoke(self, line: lines.Line, body: str | None, variables: Mapping[str, object]) -> Result:
        arguments = lines.arguments(line, body, variables, self._describe)
        # A query gives one table, which goes to whatever name --out has.
        whole = line.tool == "sql"
        inputs, outputs = lines.look_up(line.inputs, variables), () if whole else line.outputs
        order = exchange.Order(line.tool, arguments, inputs=inputs, outputs=outputs)
        result = exchange.invoke(order, self._surface)
        if result.ok and result.replayed and line.outputs and not whole:
            names = ", ".join(line.outputs)
            raise ToolFailed(
                f"This call was replayed, so {names} did not come back. Compute values and change "
                f"files in separate calls, or run `%tool run --forget {result.call_id}`."
            )
        if result.ok:
            self._shell.push({n: result.value if whole else result.value[n] for n in line.outputs})
        return self._ended(result, line.raises)

    def act(self, name: str, given: list[str], variables: Mapping[str, object]) -> Result:
        """A variable that holds a result stands for its call."""
        words = [word for word in given if word != "--no-raise"]
        arguments: dict[str, object] = {}
        if name == "undo" and words[:1] == ["--run"]:
            expect(len(words) == 2 and bool(words[1]), _OWN[name])
            arguments["run"] = words[1]
        elif words or name == "apply":
            fits = len(words) == 1 or (name == "apply" and bool(words))
            expect(fits and bool(words[0]) and not words[0].startswith("-"), _OWN[name])
            held = variables.get(words[0])
            arguments["call_id"] = held.call_id if isinstance(held, Result) else words[0]
            arguments |= {"paths": words[1:]} if words[1:] else {}
        result = exchange.invoke(exchange.Order(name, arguments, own=True), self._surface)
        return self._ended(result, raises=words == given)

    def overrule(self, given: list[str], variables: Mapping[str, object]) -> Result | Report:
        words = [word for word in given if word != "--no-raise"]
        expect(len(words) == 1 and bool(words[0]), "overrule CALL")
        held = variables.get(words[0])
        done = reviews.overrule(
            held.call_id if isinstance(held, Result) else words[0], self._surface
        )
        return done if isinstance(done, Report) else self._ended(done, raises=words == given)

    def _ended(self, result: Result, raises: bool) -> Result:
        if raises and not result.ok:
            # A command's output is in the cell already, and what follows it says how it ended.
            last = (result.stderr or result.stdout) and result.text.partition(f"\n{NOT_APPLIED}")[0]
            why = last.rpartition("\n")[2] if last else result.text
            why = why if result.status == "error" else result.reason or why
            raise ToolFailed(f"{result.tool}: {result.status}. {one_line(why, 500)}")
        self._keep_out_of_output(result)
        return result

    def _keep_out_of_output(self, result: Result | Log) -> None:
        """The cell shows this result already, so it is not repeated as the cell's value."""
        surface, run_id = self._surface, self._surface.run_id()

        def show(value: object) -> None:
            if value is not result or surface.run_id() != run_id:
                raise NotImplementedError  # IPython's sign to display it in the usual way.

        if isinstance(surface, Notebook) and self._shell.display_formatter:
            self._shell.display_formatter.ipython_display_formatter.for_type(type(result), show)

    def explain(
        self, line: lines.Line, body: str | None, variables: Mapping[str, object]
    ) -> Report:
        query = protocol.Explain(
            caller=self._caller,
            run_id=current_run(self._surface),
            tool=line.tool,
            arguments=parse_arguments(lines.arguments(line, body, variables, self._describe)),
        )
        return reports.explanation(link().query(query, Explanation))

    def _describe(self, name: str) -> ToolInfo | None:
        try:
            return self.tools(wanted=name).get(name)
        except GateError:
            return None  # The call itself will fail for the same cause, and return it as a result.

    def _list(self, words: list[str]) -> Report:
        expect(not words, "list")
        report = reports.tools(list(self.tools().values()))
        troubles = link().query(protocol.ListTroubles(caller=self._caller), list[str])
        return replace(report, notes=tuple(troubles))

    def _show(self, words: list[str]) -> Report:
        expect(len(words) == 1, "show TOOL")
        tools = self.tools(wanted=words[0])
        if words[0] not in tools:
            raise UsageError(f"There is no tool {words[0]}. The tools are: {', '.join(tools)}.")
        return reports.tool(tools[words[0]])

    def _run(self, words: list[str]) -> Report:
        return run_command(words, self._surface)

    def _pending(self, words: list[str]) -> Report:
        expect(not words, "pending")
        report = reports.pending(link().query(protocol.ListPending(), list[Confirmation]))
        return replace(report, inbox=link().query(protocol.FindInbox(), str))

    def log(self, words: list[str]) -> Log:
        log = log_command(words, self._surface, self.with_problems(Report()).notes)
        display({"text/plain": str(log), "text/html": log._repr_html_()}, raw=True)
        self._keep_out_of_output(log)
        return log

    def _export(self, words: list[str]) -> Report:
        return export_command(words, self._surface)

    def _mode(self, words: list[str]) -> Report:
        word = " ".join(words).lower()
        expect(word in ("", "--reset", *Mode), f"mode [{' | '.join(Mode)} | --reset]")
        mode = Mode(word) if word in tuple(Mode) else None
        query = protocol.UseMode(caller=self._caller, switch_to=mode, reset=word == "--reset")
        return reports.mode(link().query(query, ModeReport))

    def _grants(self, words: list[str]) -> Report:
        revokes = words[:1] in (["revoke"], ["--revoke"]) and len(words) > 1
        expect(revokes or not words, "grants [revoke ID ... | revoke all]")
        query, ids = protocol.ListGrants(caller=self._caller), tuple(words[1:])
        if ids == ("all",):
            ids = tuple(grant.grant_id for grant in link().query(query, list[Grant]))
        return reports.grants(link().query(query.model_copy(update={"revoke": ids}), list[Grant]))

    def _trust(self, words: list[str]) -> Report:
        expect(words in ([], ["--yes"], ["--revoke"]), "trust [--yes | --revoke]")
        query = protocol.Trust(caller=self._caller, revoke=words == ["--revoke"])
        report = link().query(query, TrustReport)
        if words == ["--yes"]:
            seen = self._shown_for_trust.get(report.file, report.sha256)
            report = link().query(protocol.Trust(caller=self._caller, accept=seen), TrustReport)
            self._shown_for_trust.pop(report.file, None)
        elif not report.trusted:
            self._shown_for_trust[report.file] = report.sha256
        return reports.trust(report, "To trust it as shown, run `%tool trust --yes`.")

    def _doctor(self, words: list[str]) -> Report:
        expect(not words, "doctor")
        where = "in the Jupyter server" if link().server else "embedded in this process"
        ours = [
            Check(name="gate", health=Health.OK, detail=where),
            Check(name="asks by", health=Health.OK, detail=self._surface.route()),
        ]
        return reports.doctor(
            ours + link().query(protocol.Doctor(caller=self._caller), list[Check])
        )
