"""The subcommands of `%tool` that name a call, and may use the notebook's variables."""

from collections.abc import Mapping

from IPython.core.interactiveshell import InteractiveShell

from nbgate.client import exchange, reports
from nbgate.client.call_request import CallRequest
from nbgate.client.link import link
from nbgate.client.reports import TableReport
from nbgate.client.scope import current_run
from nbgate.core import person_text, protocol
from nbgate.core.arguments import parse_arguments
from nbgate.core.draft import REVIEW
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.record import Explanation, ToolInfo
from nbgate.core.result import Result
from nbgate.notebook import line as lines
from nbgate.notebook import reviews
from nbgate.notebook.call_names import call_id_of, how_to_name, note_unassigned
from nbgate.notebook.errors import ToolFailed, expect
from nbgate.notebook.report_commands import tools_of
from nbgate.notebook.surface import Notebook, surface_of

_USAGE = {
    "apply": "apply CALL [PATH ...]",
    "undo": "undo [CALL | --run NAME] [PATH ...] [--skip-changed]",
}


class CallCommands:
    """Implements `%tool invoke`, `explain`, `review`, `apply`, `undo` and `overrule`."""

    def __init__(self, shell: InteractiveShell, variables: Mapping[str, object]) -> None:
        self._shell, self._variables = shell, variables
        self._surface = surface_of(shell)

    def invoke(self, line: lines.MagicLine, body: str | None) -> Result:
        arguments = lines.arguments(line, body, self._variables, self._describe)
        # A query gives one table, which goes to whatever name --out has.
        whole = line.tool == "sql"
        inputs, outputs = lines.look_up(line.inputs, self._variables), () if whole else line.outputs
        call_request = CallRequest(line.tool, arguments, inputs=inputs, outputs=outputs)
        result = exchange.invoke(call_request, self._surface)
        if result.ok:
            self._shell.push({n: result.value if whole else result.value[n] for n in line.outputs})
        elif result.details.unmoved:
            self._shell.push(result.value or {})
        return self._ended(result, line.raises)

    def explain(self, line: lines.MagicLine, body: str | None) -> TableReport:
        query = protocol.Explain(
            caller=self._surface.caller(),
            run_id=current_run(self._surface),
            tool=line.tool,
            arguments=parse_arguments(lines.arguments(line, body, self._variables, self._describe)),
        )
        return reports.explanation(link().query(query, Explanation))

    def undo_or_apply(self, name: str, given: list[str]) -> Result:
        words, no_raise = _take_flag(given, "--no-raise")
        words, skips = _take_flag(words, "--skip-changed") if name == "undo" else (words, False)
        raises = not no_raise
        arguments: dict[str, object] = {"skip_changed": True} if skips else {}
        if name == "undo" and words[:1] == ["--run"]:
            words = words[1:]
            expect(bool(words and words[0]), _USAGE[name])
            arguments["run"] = words[0]
        elif words or name == "apply":
            expect(bool(words and words[0]) and not words[0].startswith("-"), _USAGE[name])
            arguments["call_id"] = call_id_of(words[0], self._variables)
        expect(not any(word.startswith("--") for word in words[1:]), _USAGE[name])
        arguments |= {"paths": words[1:]} if words[1:] else {}
        result = exchange.invoke(CallRequest(name, arguments, own=True), self._surface)
        if result.error_code is ErrorCode.NOT_FOUND and raises and "call_id" in arguments:
            raise ToolFailed(f"{name}: {result.text}{how_to_name(words[0], self._variables)}")
        return self._ended(result, raises)

    def review(self, given: list[str]) -> Result:
        words, no_raise = _take_flag(given, "--no-raise")
        expect(len(words) < 2 and not any(word[:1] in ("", "-") for word in words), "review [RUN]")
        arguments = {"run": words[0]} if words else {}
        result = exchange.invoke(CallRequest(REVIEW, arguments, own=True), self._surface)
        return self._ended(result, raises=not no_raise and result.decider is not Decider.USER)

    def overrule(self, given: list[str]) -> Result | TableReport:
        words, no_raise = _take_flag(given, "--no-raise")
        expect(len(words) == 1 and bool(words[0]), "overrule CALL")
        done = reviews.overrule(call_id_of(words[0], self._variables), self._surface)
        return done if isinstance(done, TableReport) else self._ended(done, raises=not no_raise)

    def _describe(self, name: str) -> ToolInfo | None:
        try:
            return tools_of(self._surface, wanted=name).get(name)
        except GateError:
            return None  # The call itself will fail for the same cause, and return it as a result.

    def _ended(self, result: Result, raises: bool) -> Result:
        if raises and not result.ok:
            note_unassigned(result, self._shell.user_global_ns)
            raise ToolFailed(f"{result.tool}: {result.status}. {person_text.cause(result)}")
        keep_out_of_output(result, self._shell)
        return result


def _take_flag(words: list[str], flag: str) -> tuple[list[str], bool]:
    """The other words, and whether the flag was among them."""
    return [word for word in words if word != flag], flag in words


def keep_out_of_output(result: object, shell: InteractiveShell) -> None:
    """Stop IPython from displaying `result` as the cell's value, since it is shown already."""
    surface = surface_of(shell)
    run_id = surface.run_id()

    def show(value: object) -> None:
        if value is not result or surface.run_id() != run_id:
            raise NotImplementedError  # Tells IPython to display it in the usual way.

    if isinstance(surface, Notebook) and shell.display_formatter:
        shell.display_formatter.ipython_display_formatter.for_type(type(result), show)
