"""`%tool run`: a run that lasts across cells."""

from collections.abc import Mapping

from IPython.core.error import UsageError

from nbgate.client import drafts, scope
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.reports import TableReport
from nbgate.client.runs import close_run, open_run, settings_of
from nbgate.core.draft import DraftFate
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.protocol import Forget
from nbgate.core.result import Result
from nbgate.core.run import Replay, ReviewTime
from nbgate.core.text import one_line
from nbgate.notebook.call_names import call_id_of, how_to_name
from nbgate.notebook.errors import MagicParser, ToolFailed

_names: dict[str, str] = {}
_DRAFTING = " Its changes collect in a draft, which is reviewed then, or with `%tool review`."
_REPLAYS = {
    Replay.EFFECTS: "Effects and answers that it has had already come from the journal.",
    Replay.ALL: "Every step that it has taken already comes from the journal.",
    Replay.NONE: "It starts over.",
}


def _listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _network(text: str) -> bool | list[str]:
    return {"on": True, "true": True, "off": False, "false": False}.get(text.lower(), _listed(text))


def _parser() -> MagicParser:
    parser = MagicParser("%tool run: {}. See `%tool?`.")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("name", nargs="?")
    what.add_argument("--end", action="store_true")
    what.add_argument("--forget", metavar="CALL")
    parser.add_argument("--intent")
    parser.add_argument("--max-calls", type=int)
    parser.add_argument("--max-seconds", type=float)
    parser.add_argument("--tools", type=_listed)
    parser.add_argument("--kinds", type=_listed)
    parser.add_argument("--network", type=_network)
    parser.add_argument("--replay", choices=list(map(str, Replay)))
    parser.add_argument("--review", choices=list(map(str, ReviewTime)))
    return parser


FLAGS = [flag for action in _parser()._actions for flag in action.option_strings]


def entered_run(surface: Surface) -> str | None:
    """The current run's id, or None if it is just the cell's default run."""
    run_id = scope.current_run(surface)
    return None if run_id == surface.run_id() else run_id


def name_of(run_id: str | None) -> str | None:
    """The name of a run that `%tool run` opened, or None for any other."""
    return _names.get(run_id or "")


def run_command(words: list[str], surface: Surface, variables: Mapping[str, object]) -> TableReport:
    given = {k: v for k, v in vars(_parser().parse_args(words)).items() if v is not None}
    ends, forgotten = given.pop("end"), given.pop("forget", None)
    if given and "name" not in given:
        raise UsageError("%tool run: those options need the run's name.")
    if forgotten is not None:
        try:
            link().query(Forget(call_id=call_id_of(forgotten, variables)), type(None))
        except GateError as error:
            hint = how_to_name(forgotten, variables) if error.code is ErrorCode.NOT_FOUND else ""
            raise GateError(error.code, error.message + hint) from None
        return TableReport("That call will be made afresh the next time that its run is entered.")
    current = name_of(scope.kernel_run())
    if not given:
        if ends:
            _end(surface, reviews=True)
        state = "has ended" if ends else "is open, until `%tool run --end`"
        return TableReport(f"The run {current} {state}." if current else "No run is open.")
    try:
        settings = settings_of(**given)
    except ValueError as error:
        raise UsageError(str(error)) from None
    # Open the new run first, so that if that fails the old one stays in force.
    run_id = open_run(settings, surface)
    try:
        _end(surface, reviews=current != settings.name)
    except BaseException:
        close_run(run_id)
        raise
    scope.set_kernel_run(run_id)
    _names[run_id] = given["name"]
    opening = f"Calls belong to the run {settings.name} until `%tool run --end`."
    drafting = _DRAFTING if settings.review is ReviewTime.END else ""
    return TableReport(f"{opening} {_REPLAYS[settings.replay]}{drafting}")


def _end(surface: Surface, *, reviews: bool) -> None:
    if run_id := scope.set_kernel_run(None):
        del _names[run_id]
        try:
            if reviews and drafts.has_draft(run_id):
                check_settled(drafts.review_at_end(run_id, surface))
        finally:
            close_run(run_id)


def check_settled(review: Result) -> None:
    """Fail the cell if nobody has answered, since the cells after it would read the old files."""
    if review.details.draft is DraftFate.KEPT and review.decider is not Decider.USER:
        raise ToolFailed(f"review: {review.status}. {one_line(review.text, 500)}")
