"""Turn the user's past answers into examples for scoring a reviewer model."""

from collections.abc import Iterator
from contextlib import suppress

from nbgate.core.action import ActionKind
from nbgate.core.confirmation import Confirmation, QuestionKind
from nbgate.core.enums import Risk
from nbgate.core.review import REVIEWER, ReviewState
from nbgate.core.verdict import Finding
from nbgate.gate.services import Services
from nbgate.reviewer import NoReview, ReviewInput
from nbgate.reviewer.examples import Example


def past_answers(services: Services, workspace: str) -> Iterator[Example]:
    """The answered questions that auto mode would send to the reviewer, newest first."""
    journal = services.journal
    for past in journal.reviews.answered(workspace):
        asked, record = journal.confirmations.get(past.confirmation_id), journal.calls.get(past.key)
        if asked is None or record is None or asked.answer is None or not _would_review(asked):
            continue
        # An edit is neither a yes nor a no to the call as it was.
        if asked.answer.arguments is None and (past.overruled or asked.answer.route != REVIEWER):
            expected = (
                ReviewState.APPROVED
                if past.overruled or asked.answer.approved
                else ReviewState.REJECTED
            )
            findings = tuple(finding for finding in asked.findings if finding.risk is Risk.L2)
            question = asked.question.model_copy(update={"findings": findings})
            with suppress(NoReview):
                review_input = ReviewInput.of(
                    question, past.intent, record.caller.cwd, is_past=True
                )
                yield Example(record.call_id, expected, review_input, record=record)


def _would_review(asked: Confirmation) -> bool:
    is_plain = asked.kind is QuestionKind.APPROVAL or asked.kind.after_start
    fits = is_plain and not (asked.missing or asked.plugin_asks)
    is_l2 = max((finding.risk for finding in asked.findings), default=None) is Risk.L2
    return fits and is_l2 and all(map(_is_by_mode, asked.findings))


def _is_by_mode(finding: Finding) -> bool:
    return not finding.is_restricted_by_rule and finding.action.kind is not ActionKind.CREDENTIALS
