"""What a review says: on its card, and in its result."""

from collections.abc import Sequence

from nbgate.core.draft import DraftFate, DraftOwner
from nbgate.core.enums import Decider
from nbgate.core.record import Record
from nbgate.core.text import one_line
from nbgate.gate.call import outcomes
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.call.titles import distinct_titles
from nbgate.tools.formatting import counted, listed

NO_CHANGE = "The draft changes no file."
OUT_OF_DATE = "What the draft made from such a file may be out of date."
ASKED_AGAIN = "Nothing has been changed yet, because {} Look again, and answer again."
UNSEEN = (
    "This tool works on the real files, and does not see the changes that are still in this "
    "run's draft."
)
NOT_RUN = (
    "This call cannot see the run's draft, so the user reviewed that first, and it did not run."
)

NOT_FINISHED = "The work is not finished, as its changes have not been accepted."

_MAX_NAMED = 20


def title(owner: DraftOwner, steps: int) -> str:
    what = f"the run {owner.name}" if owner.name else "the task"
    return f"Review {what}: {counted(steps, 'step')}"


def why(owner: DraftOwner, steps: int, shown: int) -> str:
    if owner.is_direct:
        return (
            "Programs get no private copy here, so these changes are in your files already. "
            "Approve keeps the ticked ones and takes back the others."
        )
    said = (
        "These changes are in a draft: your files are untouched. Approve applies the ticked ones."
    )
    if shown < steps:
        said += f" This is the draft as of step {shown}, so the later steps are left out."
    return said


def not_repeated(calls: Sequence[Record], corrections: Sequence[str]) -> str:
    titles = listed([one_line(title, 160) for title in distinct_titles(calls)], 5)
    said = f"Earlier steps were taken back, and this draft does not repeat them: {titles}."
    if reasons := [f'"{one_line(reason, 300)}"' for reason in corrections]:
        said += f" Check that it still does what you asked for then: {listed(reasons, 5)}."
    return said


def ended(fate: DraftFate, left_out: Sequence[str], later: range, is_direct: bool) -> str:
    """`left_out` are the unticked files, and `later` the numbers of the steps not included."""
    if fate is DraftFate.DISCARDED:
        return "All the changes were discarded, so the files are as they were before them."
    if later:
        first, last = later[0], later[-1]
        steps = f"Step {first} was" if first == last else f"Steps {first} to {last} were"
        but = f", except those to {listed(left_out, _MAX_NAMED)}" if left_out else ""
        return f"The changes as of step {first - 1} were applied{but}. {steps} left out."
    if fate is DraftFate.PARTLY_APPLIED:
        verbs = ("kept", "taken back") if is_direct else ("applied", "left out")
        names = listed(left_out, _MAX_NAMED)
        return f"Only some changes were {verbs[0]}. Those to {names} were {verbs[1]}."
    return f"All the changes were {'kept' if is_direct else 'applied'}."


def kept(refused: CallOutcome, is_direct: bool) -> str:
    """For a review that settled nothing."""
    why = refused.reason or refused.outcome.text
    if refused.decider is Decider.USER:
        why = outcomes.NO_REASON + outcomes.their_reason(refused.given_reason)
    elif refused.decider is Decider.HEADLESS:
        why = "Nobody is there to review the changes."
    state = "still in the files" if is_direct else "still in the draft, unapplied"
    return f"{why}\nThe changes are {state}, and can be reviewed again."
