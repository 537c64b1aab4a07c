"""One call from start to end: parse, validate, judge, ask, run, record.

After every answer the call goes round again from validation, so that whatever runs was judged as
it is now: with the person's edits, today's policy and the files as they stand.
"""

import json
from dataclasses import replace

from nbgate.changes.draft import Draft
from nbgate.core.arguments import parse_arguments
from nbgate.core.confirmation import Answer, Asking, Confirmation, Question
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.events import Decided, Notice, Started
from nbgate.core.lifecycle import Status
from nbgate.core.model import JsonObject
from nbgate.core.text import shortened
from nbgate.core.words import Decider, Decision, Mode
from nbgate.gate import ending, questions, retrying
from nbgate.gate.access import Access
from nbgate.gate.asking import Asker
from nbgate.gate.capture import Capture
from nbgate.gate.case import Case, check_usable, hear
from nbgate.gate.ending import Ended, Ending, Suspended
from nbgate.gate.entry import Entry
from nbgate.gate.job import Job
from nbgate.gate.questions import Approval
from nbgate.gate.review import Review
from nbgate.gate.running import Running
from nbgate.gate.scrub import Scrubber
from nbgate.gate.services import Services
from nbgate.gate.settling import Settling
from nbgate.gate.telling import Telling
from nbgate.policy import Policy
from nbgate.tools.base import Outcome, Plan, Stale
from nbgate.tools.changing import changes_of

_MAX_STALE = 5
_SWITCH = "%tool mode"


class Pipeline:
    def __init__(
        self, services: Services, job: Job, entry: Entry, inherited: Confirmation | None = None
    ) -> None:
        """`inherited` is what the call was waiting on when its last gate stopped."""
        self._services = services
        self._job = job
        self._entry = entry
        self._inherited = inherited
        self._asker = Asker(services, job, entry)
        self._approval: Approval | None = None
        self._capture: Capture | None = None
        self._edited = False
        self._stale = 0
        self._draft: Draft | None = None
        self._telling = Telling()
        self._lacked: list[str] = []
        """What each earlier attempt was refused."""
        self._ran = False

    def run(self) -> None:
        try:
            end = self._settle()
        except Suspended:
            self._telling.close()
            return
        except Ended as ended:
            end = ended.ending
        except GateError as error:
            end = ending.failed(error)
        except ToolError as error:
            end = ending.of_outcome(Outcome(str(error), ErrorCode.TOOL_FAILED))
        except Exception:
            self._entry.report("Internal error")
            end = ending.broke(self._job.call_id, started=self._capture is not None)
        self._finish(end)

    def _settle(self) -> Ending:
        policy = self._load_policy()
        if self._inherited is None:
            self._receive()
        elif end := self._resume(self._inherited):
            return end
        else:
            policy = self._load_policy()
        while (end := self._go_round(policy)) is None:
            policy = self._load_policy()
        return end

    def _load_policy(self) -> Policy:
        policy = self._services.policy(self._job.request.caller)
        self._entry.scrubber = Scrubber.of(policy)
        self._entry.note(workspace=str(policy.root), policy_version=policy.version)
        switched = policy.mode_source == _SWITCH and policy.mode.rank > Mode.ASK.rank
        reminder = [f"The mode is {policy.mode} here, until `{_SWITCH} --reset`."] * switched
        for text in (*policy.problems, *policy.notices, *reminder):
            self._job.feed.put(Notice(text=text, severe=text in policy.problems))
        return policy

    def _receive(self) -> None:
        request = self._job.request
        if request.unreadable:
            raise GateError(ErrorCode.INVALID_ARGUMENTS, request.unreadable)
        self._take_arguments(parse_arguments(request.arguments))

    def _resume(self, confirmation: Confirmation) -> Ending | None:
        if self._entry.scrubber.has_marks(json.dumps(confirmation.arguments)):
            self._job.cancel("The server restarted, and the arguments held a secret not stored.")
        elif confirmation.kind in (Asking.QUESTION, Asking.CONSENT):
            return None  # The tool runs again, and is handed this when it asks.
        self._inherited = None
        return self._heed(confirmation.question, self._asker.wait(confirmation))

    def _take_arguments(self, arguments: JsonObject) -> None:
        entry = self._entry
        entry.note(arguments=arguments)
        entry.note(arguments=self._services.plugins.normalize(entry.call, entry.report))

    def _go_round(self, policy: Policy) -> Ending | None:
        """Judge the call, then end it, ask about it or run it. None means go round again."""
        entry = self._entry
        check_usable(self._services, policy)
        run = self._services.journal.runs.state(entry.record.run_id)
        if run.stopped:
            return ending.cancelled(f"{run.stopped} Make no more calls in it.", Decider.USER)
        entry.note(tainted=run.tainted)
        draft = self._draft = self._draft or self._services.shelf(policy).draft(entry.record.key)
        handover = self._job.request.handover
        case = hear(self._services, entry.call, policy, entry.report, handover, draft)
        self._telling.case = case
        self._note_verdict(case)
        if case.verdict.decision is Decision.DENY:
            return ending.denied(case.verdict.reason)
        question = self._open_question(case)
        if self._job.cancellation.reason:
            return ending.cancelled(self._job.cancellation.reason)
        if question is not None:
            showing = self._telling.showing(draft.staged) if draft.staged else None
            showing = None if self._lacked else showing
            return self._heed(question, self._asker.ask(question, policy, showing=showing))
        assert case.plan is not None, "a call with missing arguments always asks"
        return self._run(case, case.plan)

    def _note_verdict(self, case: Case) -> None:
        verdict, entry = case.verdict, self._entry
        entry.note(
            summary=case.summary,
            spec=case.scene.spec.model_copy(update={"description": "", "input_schema": {}}),
            verdict=verdict,
            risk_level=verdict.risk,
            rule=verdict.rule.id if verdict.rule else None,
        )
        if self._approval is None:
            allowed = verdict.decision is Decision.ALLOW
            entry.note(decider=verdict.decider if allowed else None, reason=verdict.reason)
        self._job.feed.put(Decided(summary=entry.scrubber.text(case.summary), risk=verdict.risk))

    def _open_question(self, case: Case) -> Question | None:
        """What a person must still be asked, if anything."""
        approval = self._approval
        asks = case.verdict.decision is Decision.ASK or bool(case.missing)
        if not asks and approval is None:
            return None
        preview, staged = case.preview(), case.scene.draft.staged
        if self._lacked:
            again = questions.RUN_AGAIN.format(self._lacked[-1])
            preview = replace(preview, notes=(again, *preview.notes))
        elif staged:
            preview = replace(preview, changes=changes_of(staged, case.scene.policy))
        question = questions.about(case, preview, self._job.request.route, self._entry.scrubber)
        if approval is None or case.missing:
            return question
        if approval.file_changed(question):
            warnings = (questions.FILE_CHANGED, *question.warnings)
            return question.model_copy(update={"warnings": warnings})
        if asks and not approval.covers(question):
            return question
        self._approval = Approval(question)
        return None

    def _heed(self, question: Question, reply: Answer | Ending) -> Ending | None:
        if isinstance(reply, Ending):
            return reply
        self._approval = Approval(question, edited=reply.arguments is not None)
        if reply.arguments is not None:
            self._edited = True
            real, shown = self._entry.record.arguments, question.arguments
            # A field that was left alone keeps its real value, though the card showed it scrubbed.
            given = {
                k: real[k] if (k, v) in shown.items() else v for k, v in reply.arguments.items()
            }
            self._take_arguments({**real, **given} if question.missing else given)
        return None

    def _run(self, case: Case, plan: Plan) -> Ending | None:
        entry, journal = self._entry, self._services.journal
        spec = case.scene.policy.spec(case.scene.spec)
        if spec.untrusted:
            journal.runs.taint(entry.record.run_id)
        entry.move(Status.RUNNING, effects_started=spec.effect.changes_things and not plan.tracked)
        entry.untrusted = spec.untrusted
        if self._capture is not None:
            self._capture.finish()
        if self._lacked:
            self._telling.close()
            case.scene.draft.discard()
        self._capture = Capture(self._job.feed, entry.scrubber, journal.artifacts)
        self._job.feed.put(Started())
        access = Access(self._services, self._job, entry, self._asker, case)
        approved = self._approval.shown if self._approval else None
        review = Review(self._services, entry, case, approved)
        context = Running(
            self._job, entry, self._asker, access, review, self._capture, self._inherited
        )
        settling = Settling(entry, self._asker, review, self._telling)
        started = access.clock()
        try:
            outcome = plan.run(context)
        except Stale:
            entry.note(effects_started=False)
            self._stale += 1
            if self._stale < _MAX_STALE:
                return None
            raise ToolError("The file keeps changing, so nothing was written.") from None
        finally:
            access.close()
            entry.note(duration_ms=round((access.clock() - started) * 1000, 3))
            self._ran = context.pausing is not None
            settling.gather(context.pausing)
        is_clean = not (entry.record.effects_started or case.scene.draft.written)
        is_clean = is_clean and not (context.pausing and context.pausing.refusal)
        if outcome.wants and is_clean and self._retry(case, outcome):
            return None
        return settling.settle(outcome, context.pausing)

    def _retry(self, case: Case, outcome: Outcome) -> bool:
        if len(self._lacked) == retrying.MAX_RETRIES or not self._asker.can_ask(case.scene.policy):
            return False
        arguments = retrying.widened(self._services, self._entry, case, outcome)
        if arguments is not None:
            self._lacked.append(retrying.refused(case, outcome))
            self._entry.note(arguments=arguments)
        return arguments is not None

    def _finish(self, end: Ending) -> None:
        entry, capture, remarks = self._entry, self._capture, []
        if capture is not None:
            capture.finish()
        if self._edited:
            arguments = json.dumps(entry.scrubber.clean(entry.record.arguments), ensure_ascii=False)
            remarks.append(f"The user changed the arguments to: {shortened(arguments, 1_000)}")
        if self._lacked:
            remarks.append(
                f"A first run was not let {', nor '.join(self._lacked)}, so the user was asked "
                "to let it run again with that access."
            )
        telling = self._telling
        end = telling.told(entry, end, ran=self._ran)
        result = entry.finish(end, capture, " ".join(remarks))
        self._services.plugins.observe(entry.call, result, entry.report)
        screen, lines = (capture.screen.text(), capture.screen.lines) if capture else ("", 0)
        self._job.feed.put(telling.finished(entry, result, screen, lines))
