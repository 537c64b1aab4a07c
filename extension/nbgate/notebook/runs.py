"""`%tool run`: a run that lasts across cells."""

from argparse import ArgumentParser
from typing import NoReturn

from IPython.core.error import UsageError

from nbgate.client import scope
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.reports import Report
from nbgate.client.runs import close_run, open_run, settings_of
from nbgate.core.protocol import Forget
from nbgate.core.run import Replay

_names: dict[str, str] = {}
_REPLAYS = {
    Replay.EFFECTS: "Effects and answers that it has had already come from the journal.",
    Replay.ALL: "Every step that it has taken already comes from the journal.",
    Replay.NONE: "It starts over.",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%tool run: {message}. See `%tool?`.")


def _listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _network(text: str) -> bool | list[str]:
    return {"on": True, "true": True, "off": False, "false": False}.get(text.lower(), _listed(text))


def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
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
    return parser


FLAGS = [flag for action in _parser()._actions for flag in action.option_strings]


def run_command(words: list[str], surface: Surface) -> Report:
    given = {k: v for k, v in vars(_parser().parse_args(words)).items() if v is not None}
    ends, forgotten = given.pop("end"), given.pop("forget", None)
    if given and "name" not in given:
        raise UsageError("%tool run: those options need the run's name.")
    if forgotten is not None:
        link().query(Forget(call_id=forgotten), type(None))
        return Report("That call will be made afresh the next time that its run is entered.")
    current = _names.get(scope.standing() or "")
    if not given:
        if ends:
            _end()
        state = "has ended" if ends else "is open, until `%tool run --end`"
        return Report(f"The run {current} {state}." if current else "No run is open.")
    try:
        settings = settings_of(**given)
    except ValueError as error:
        raise UsageError(str(error)) from None
    # In this order, so that a run that cannot be opened leaves calls in the one that they were in.
    run_id = open_run(settings, surface)
    _end()
    scope.stand(run_id)
    _names[run_id] = given["name"]
    opening = f"Calls belong to the run {settings.name} until `%tool run --end`."
    return Report(f"{opening} {_REPLAYS[settings.replay]}")


def _end() -> None:
    if run_id := scope.stand(None):
        del _names[run_id]
        close_run(run_id)
