"""End a request of `%%agent` with the review of its draft."""

from typing import Any

from nbgate.agents.chat.loop import Loop, Stopped
from nbgate.client import drafts
from nbgate.client.link import link
from nbgate.core import person_text
from nbgate.core.chat import Correction, KeepCorrection, RecallCorrections
from nbgate.core.draft import DraftFate
from nbgate.core.enums import Decider
from nbgate.core.messages import told_to_model
from nbgate.core.result import Result
from nbgate.llm import ModelError

_GO_ON = "Go on in the same draft, and change it to meet that."
_KEPT = "What it changed so far is kept in its draft: `%tool review`."


def run_and_review(loop: Loop) -> dict[str, Any]:
    """As `Loop.run`. If the review is rejected with a reason, the model goes on with that.

    In a named run, the reasons that this request got before are given again ahead of its review.
    """
    surface, request = loop.view.surface, loop.conversation.request_digest()
    about: Any = {"caller": surface.caller(), "run_id": loop.run_id, "request": request}
    earlier = link().query(RecallCorrections(**about), list[Correction]) if loop.is_named else []
    values = _run(loop)
    for correction in earlier:
        loop.view.note(f"Your earlier correction is given again: {correction.reason}")
        values = _correct(loop, correction.message)
    while True:
        loop.view.calling([])
        review = drafts.review_at_end(loop.run_id, surface)
        said = loop.endpoint.masked(told_to_model(review))
        if not _has_reason(review):
            break
        loop.view.called([])
        correction = Correction(reason=loop.endpoint.masked(review.reason), message=said)
        if review.replayed and correction in earlier:
            continue
        if loop.is_named:
            link().query(KeepCorrection(**about, correction=correction), type(None))
        values = _correct(loop, said)
    fate = review.details.draft
    if fate not in (DraftFate.APPLIED, DraftFate.EMPTY):
        loop.conversation.news = said
    if fate is None or (fate is DraftFate.KEPT and review.decider is not Decider.USER):
        raise Stopped(person_text.own_words(review))
    return values


def _run(loop: Loop) -> dict[str, Any]:
    try:
        return loop.run()
    except (Stopped, ModelError) as error:
        if drafts.has_draft(loop.run_id):
            raise Stopped(f"{error}\n{_KEPT}") from None
        raise


def _correct(loop: Loop, said: str) -> dict[str, Any]:
    loop.conversation.add({"role": "user", "content": f"{said} {_GO_ON}"})
    return _run(loop)


def _has_reason(review: Result) -> bool:
    return review.details.draft is DraftFate.KEPT and review.details.has_reason
