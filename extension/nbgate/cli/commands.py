"""What each command does. A method returns True if the command failed."""

import getpass
import sys
from argparse import Namespace
from importlib.resources import files

from pydantic_core import to_json

from nbgate.cli import audit, connect, login, mcp, prune, reviewer
from nbgate.cli.calls import make_call
from nbgate.client import export_file, lineage, reports
from nbgate.client import timeline as layout
from nbgate.client.link import link
from nbgate.client.reports import TableReport
from nbgate.client.terminal import can_prompt
from nbgate.client.text_card import card_text
from nbgate.core.arguments import parse_arguments
from nbgate.core.call import Route, new_id
from nbgate.core.check import Health
from nbgate.core.confirmation import MAX_REASON, Answer
from nbgate.core.draft import REVIEW
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import JsonObject
from nbgate.core.protocol import Explain, ExportRun, Invoke, ShowRun
from nbgate.core.text import one_line, reveal
from nbgate.gate.gate import Gate
from nbgate.tools.formatting import backslashed

_BY = "cli"


class Commands:
    """One method for each command of `jupyter nbgate`, named as in `parser.py`."""

    def __init__(self, gate: Gate, options: Namespace) -> None:
        self._gate = gate
        self._options = options
        self._caller = link().caller(None, None)

    def pending(self) -> None:
        if self._options.id is None:
            waiting = self._gate.pending()
            self._print(waiting, reports.pending(waiting))
        else:
            one = self._gate.confirmation(self._options.id)
            self._print(
                [one],
                TableReport(card_text(one, samples=True), notes=(f"State: {one.state}.",)),
            )

    def approve(self) -> bool:
        options, edit = self._options, self._options.arguments
        if edit is not None and len(set(options.ids)) > 1:
            raise GateError(ErrorCode.INVALID_ARGUMENTS, "--arguments takes one confirmation.")
        if options.only and len(set(options.ids)) > 1:
            raise GateError(ErrorCode.INVALID_ARGUMENTS, "--only takes one confirmation.")
        arguments = None if edit is None else parse_arguments(edit)
        return self._answer(
            Answer(
                approved=True,
                arguments=arguments,
                only=options.only and tuple(map(backslashed, options.only)),
                remember=options.remember,
                reach=options.reach,
                whole_call=options.rest,
                reuse=options.reuse,
            )
        )

    def reject(self) -> bool:
        reason = self._options.reason.encode(errors="replace").decode()
        if len(reason) > MAX_REASON:
            raise GateError(
                ErrorCode.INVALID_ARGUMENTS, f"A reason is {MAX_REASON} characters at most."
            )
        return self._answer(
            Answer(
                approved=False,
                reason=reason,
                stop=self._options.stop,
                discard=self._options.discard,
            )
        )

    def apply(self) -> None:
        self._act("apply", {"call_id": self._options.id, "paths": self._options.paths})

    def undo(self) -> None:
        options = self._options
        call_id, paths = options.id, options.paths
        if options.run and call_id:
            call_id, paths = None, [call_id, *paths]
        what = {"call_id": call_id, "run": options.run}
        self._act("undo", {**what, "paths": paths, "skip_changed": options.skip_changed})

    def review(self) -> None:
        self._act(REVIEW, {"run": self._options.run}, Route.HTTP)

    def log(self) -> None:
        if self._options.run is not None:
            self._gate.recover()
            query = ShowRun(caller=self._caller, name=self._options.run)
            run = self._gate.admin.timeline(query, whole=True)
            run = run.model_copy(update={"steps": run.steps[-(self._options.limit or 0) :]})
            self._print(run.steps, layout.report(run))
            return
        root = self._gate.policy(self._caller).root if self._options.here else None
        calls = self._gate.log(self._options.limit or (1000 if self._options.json else 50), root)
        self._print(calls, reports.log(calls))

    def why(self) -> None:
        self._gate.recover()
        found = self._gate.admin.lineage(self._caller, self._options.path)
        print(found.model_dump_json(indent=2) if self._options.json else lineage.text(found))

    def export(self) -> None:
        options = self._options
        folder = export_file.folder_of(options.file)
        self._gate.recover()
        found = self._gate.admin.export(
            ExportRun(caller=self._caller, name=options.run, folder=folder, reads=options.reads)
        )
        print(export_file.write(found, options.file, force=options.force).text())

    def explain(self) -> None:
        arguments = parse_arguments(self._options.arguments)
        query = Explain(
            caller=self._caller, run_id="", tool=self._options.tool, arguments=arguments
        )
        found = self._gate.admin.explain(query)
        self._print(found, reports.explanation(found))

    def trust(self) -> bool:
        governor, options = self._gate.governor, self._options
        if options.revoke:
            print(reports.trust(governor.trust(self._caller, None, _BY)).text())
            return False
        report = governor.trust_report(self._caller)
        print(reports.trust(report).text())
        if report.trusted or options.show:
            return False
        if can_prompt() and not options.yes and not _agrees("Trust it? (yes or no) "):
            return True
        governor.trust(self._caller, report.sha256, _BY)
        print("It is trusted now, until its content changes.")
        return False

    def grants(self) -> None:
        self._gate.governor.revoke(self._caller, tuple(self._options.revoke), _BY)
        held = self._gate.governor.grants(self._caller)
        self._print(held, reports.grants(held))

    def policy_check(self) -> None:
        file = self._options.file
        policy = self._gate.admin.check_policy(self._caller, file and file.absolute())
        title = f"The policy is sound, and its {policy.examples} examples hold."
        print(
            TableReport(title, ("file",), [(name,) for name in policy.files], policy.notices).text()
        )

    def policy_simulate(self) -> None:
        total, changed = 0, []
        for call in self._gate.admin.simulate(self._caller, self._options.file.absolute()):
            total += 1
            if call.before is not call.after:
                changed.append(call)
        rows = [
            (c.call_id, c.before, c.after, c.rule or "", one_line(c.summary, 70)) for c in changed
        ]
        title = f"{len(changed)} of this workspace's {total} calls would have gone differently."
        self._print(changed, TableReport(title, ("call", "was", "would be", "rule", "what"), rows))

    def policy_schema(self) -> None:
        print(files("nbgate_policies").joinpath("nbgate.schema.json").read_text("utf-8"), end="")

    def audit_verify(self) -> bool:
        return audit.verify(self._gate.journal.audit)

    def audit_export(self) -> None:
        audit.export(self._gate.journal.audit)

    def doctor(self) -> bool:
        checks = self._gate.admin.doctor(self._caller)
        self._print(checks, reports.doctor(checks))
        return any(check.health is Health.FAILED for check in checks)

    def prune(self) -> None:
        pruned = prune.run(self._gate, self._options)
        self._print(vars(pruned), prune.report(pruned))

    def reviewer_eval(self) -> bool:
        score = reviewer.measure(self._gate, self._caller, self._options)
        self._print(score, reviewer.report(score))
        return score.undecided == len(score.cases)

    def reviewer_show(self) -> None:
        self._print(*reviewer.shown(self._gate, self._options.id))

    def overrule(self) -> None:
        if reviewer.overrule(self._gate, self._options.id, f"{_BY} {_user()}".strip()) == "apply":
            self._act("apply", {"call_id": self._options.id})

    def mcp(self) -> None:
        options = self._options
        mcp.serve(self._gate, self._caller, options.workspace, options.agent, options.review)

    def connect(self) -> bool:
        return connect.run(self._gate, self._caller, self._options, _agrees)

    def login(self) -> None:
        login.run(self._gate, self._caller, self._options)

    def _act(self, name: str, given: JsonObject, route: Route = Route.NOBODY) -> None:
        arguments = {key: value for key, value in given.items() if value}
        request = Invoke(
            caller=self._caller,
            route=route,
            tool=name,
            arguments=parse_arguments(arguments),
            run_id=new_id(),
            own=True,
        )
        result = make_call(self._gate, request)
        back = f"To take this back: jupyter nbgate undo {result.call_id}" if result.changes else ""
        print(reveal(f"{result.text}\n{back}".strip()))

    def _answer(self, answer: Answer) -> bool:
        """Answer the confirmations, and return True if any failed. An unknown id answers none."""
        signed = answer.model_copy(update={"route": _BY, "by": _user()})
        asked = [self._gate.confirmation(n) for n in dict.fromkeys(self._options.ids)]
        failed = False
        for each in asked:
            try:
                settled = self._gate.answer(each.confirmation_id, signed)
            except GateError as error:
                print(f"nbgate: {each.confirmation_id}: {reveal(str(error))}", file=sys.stderr)
                failed = True
            else:
                said = each.reuse if answer.reuse else settled.state.capitalize()
                said += "" if settled.answer and settled.answer.only is None else " in part"
                print(f"{said}: {one_line(each.summary, 200)}")
        return failed

    def _print(self, data: object, report: TableReport) -> None:
        # As ASCII, so that no control character from a model reaches the terminal.
        print(
            to_json(data, indent=2, ensure_ascii=True).decode()
            if self._options.json
            else report.text()
        )


def _agrees(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""
