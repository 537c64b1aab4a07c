"""One call from start to end: parse, validate, judge, ask, run, record.

After every answer the call goes round again from validation, so that whatever runs was judged as
it is now: with the person's edits, today's policy and the files as they stand.
"""

import json
from dataclasses import replace

from nbgate.changes.change_set import ChangeSet
from nbgate.core.arguments import parse_arguments
from nbgate.core.confirmation import Answer, Confirmation, Question, QuestionKind
from nbgate.core.enums import Decider, Decision, Mode
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.events import Decided, Notice
from nbgate.core.model import JsonObject
from nbgate.gate.approval import questions
from nbgate.gate.approval.questions import Approval
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluate import Evaluation, check_usable, evaluate
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome, Ended, Suspended
from nbgate.gate.pipeline.execute import Executor
from nbgate.gate.pipeline.finalize import Finalizer
from nbgate.gate.runs.replay_stage import Replayed, ReplayStage
from nbgate.gate.runs.run_step import RunStep
from nbgate.gate.services import Services
from nbgate.policy import Policy
from nbgate.tools.base import Outcome
from nbgate.tools.change_actions import changes_of

_SWITCH = "%tool mode"


class Pipeline:
    def __init__(
        self, services: Services, job: Job, entry: CallState, inherited: Confirmation | None = None
    ) -> None:
        """`inherited` is what the call was waiting on when its last gate stopped."""
        self._services = services
        self._job = job
        self._entry = entry
        self._inherited = inherited
        self._step = RunStep(services, job, entry)
        self._asker = ApprovalRequests(services, job, entry)
        self._recall = ReplayStage(services, job, entry, self._step, self._asker)
        self._attempts = Executor(services, job, entry, self._asker)
        self._closing = Finalizer(services, job, entry, self._step, self._recall, self._attempts)
        self._telling = self._attempts.telling
        self._approval: Approval | None = None
        self._draft: ChangeSet | None = None
        self._edited = False

    def run(self) -> None:
        try:
            end = self._settle()
        except Suspended:
            self._telling.close()
            return
        except Replayed as replayed:
            self._closing.replay(replayed.match, self._draft)
            return
        except Ended as ended:
            end = ended.ending
        except GateError as error:
            end = outcomes.failed(error)
        except ToolError as error:
            end = outcomes.of_outcome(Outcome(str(error), ErrorCode.TOOL_FAILED))
        except Exception:
            self._entry.report("Internal error")
            end = outcomes.broke(self._job.call_id, started=self._attempts.capture is not None)
        self._closing.finish(end, edited=self._edited)

    def _settle(self) -> CallOutcome:
        policy = self._load_policy()
        if self._inherited is None:
            self._receive()
            if end := self._stopped() or self._step.refusal() or self._step.check_offered():
                return end
            self._recall.begin()
        elif end := self._resume(self._inherited) or self._stopped():
            return end
        else:
            policy = self._load_policy()
        while (end := self._go_round(policy)) is None:
            policy = self._load_policy()
            if end := self._stopped():
                break
        return end

    def _stopped(self) -> CallOutcome | None:
        run = self._services.journal.runs.state(self._entry.record.run_id)
        self._entry.set_tainted(run.tainted)
        if run.stopped:
            return outcomes.cancelled(f"{run.stopped} Make no more calls in it.", Decider.USER)
        return None

    def _load_policy(self) -> Policy:
        policy = self._entry.policy()
        self._entry.use_policy(policy)
        switched = policy.mode_source == _SWITCH and policy.mode.rank > Mode.ASK.rank
        reminder = [f"The mode is {policy.mode} here, until `{_SWITCH} --reset`."] * switched
        for text in (*policy.problems, *policy.notices, *reminder):
            self._job.feed.put(Notice(text=text, severe=text in policy.problems))
        return policy

    def _receive(self) -> None:
        request = self._job.request
        if request.unreadable and not request.withdrawn:
            raise GateError(ErrorCode.INVALID_ARGUMENTS, request.unreadable)
        self._take_arguments(parse_arguments(request.arguments))

    def _resume(self, confirmation: Confirmation) -> CallOutcome | None:
        if self._entry.scrubber.has_marks(json.dumps(confirmation.arguments)):
            self._job.cancel("The server restarted, and the arguments held a secret not stored.")
        elif confirmation.kind in (QuestionKind.QUESTION, QuestionKind.CONSENT):
            return None  # The tool runs again, and is handed this when it asks.
        self._inherited = None
        return self._heed(confirmation.question, self._asker.wait(confirmation))

    def _take_arguments(self, arguments: JsonObject) -> None:
        entry = self._entry
        entry.set_arguments(arguments)
        entry.set_arguments(self._services.plugins.normalize(entry.call, entry.report))

    def _go_round(self, policy: Policy) -> CallOutcome | None:
        """Judge the call, then end it, ask about it or run it. None means go round again."""
        case, step = self._hear(policy), self._step
        if case.verdict.decision is Decision.DENY:
            return outcomes.denied(case.verdict.reason)
        if step.wait_for_previous(to_ask=True):
            return None
        step.readings.check(case)
        choice = self._recall.question(case) if case.plan else None
        question = choice or self._open_question(case)
        if self._job.cancellation.reason:
            return outcomes.cancelled(self._job.cancellation.reason)
        if question is not None:
            staged = case.scene.draft.staged
            showing = (
                self._telling.showing(staged) if staged and not self._attempts.lacked else None
            )
            reply = self._asker.ask(question, policy, showing=showing)
            return self._heed(question, self._recall.heed(case, reply) if choice else reply)
        if step.wait_for_previous(to_ask=False):
            return None
        if step.turn.previous and (end := step.refusal()):
            return end  # The calls before it may have ended the batch, or spent the budget.
        assert case.plan is not None, "a call with missing arguments always asks"
        step.begin(case, policy.spec(case.scene.spec).effect)
        return self._attempts.run(
            case, self._recall.plan(case, case.plan), self._approval, self._inherited
        )

    def _hear(self, policy: Policy) -> Evaluation:
        entry, handover = self._entry, self._job.request.handover
        check_usable(self._services, policy)
        draft = self._draft = self._draft or self._services.shelf(policy).draft(entry.record.key)
        case = evaluate(self._services, entry.call, policy, entry.report, handover, draft)
        has_effect = bool(entry.caution) and self._recall.has_effect(case)
        verdict = entry.tightened(case.verdict, policy, case.scene.spec, has_effect=has_effect)
        self._telling.case = case = (
            case if verdict is case.verdict else replace(case, verdict=verdict)
        )
        self._note_verdict(case)
        return case

    def _note_verdict(self, case: Evaluation) -> None:
        verdict, entry = case.verdict, self._entry
        entry.describe(case.summary, case.scene.spec)
        entry.set_verdict(verdict)
        if self._approval is None:
            allowed = verdict.decision is Decision.ALLOW
            entry.set_decision(verdict.decider if allowed else None, verdict.reason)
        self._job.feed.put(Decided(summary=entry.scrubber.text(case.summary), risk=verdict.risk))

    def _open_question(self, case: Evaluation) -> Question | None:
        """What a person must still be asked, if anything."""
        approval = self._approval
        asks = case.verdict.decision is Decision.ASK or bool(case.missing)
        if not asks and approval is None:
            return None
        preview, staged = case.preview(), case.scene.draft.staged
        if lacked := self._attempts.lacked:
            again = questions.RUN_AGAIN.format(lacked[-1])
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
        self._approval = Approval(question, by=approval.by)
        return None

    def _heed(self, question: Question, reply: Answer | CallOutcome) -> CallOutcome | None:
        if isinstance(reply, CallOutcome):
            return reply
        self._approval = Approval(question, edited=reply.arguments is not None, by=reply)
        if reply.arguments is not None:
            self._edited = True
            real, shown = self._entry.record.arguments, question.arguments
            # A field that was left alone keeps its real value, though the card showed it scrubbed.
            given = {
                k: real[k] if (k, v) in shown.items() else v for k, v in reply.arguments.items()
            }
            self._take_arguments({**real, **given} if question.missing else given)
        return None
