"""Turn shell text into the actions that policy judges."""

import logging
import posixpath
import re
from collections.abc import Callable

from nbgate.core.action import Action, ActionKind
from nbgate.core.enums import Risk
from nbgate.core.errors import GateError
from nbgate.policy.shell.folders import START, Flow, Folders, after
from nbgate.policy.shell.hazards import assignment_hazard, command_hazard
from nbgate.policy.shell.simple import Redirect, SimpleCommand
from nbgate.policy.shell.statements import walk
from nbgate.policy.shell.syntax import OverLimit, ParseBudget
from nbgate.policy.shell.words import MISREAD
from nbgate.policy.shell.wrappers import unwrap

MAX_ACTIONS = 2000

_MAX_NOTES = 3
_NO_FILE = re.compile(r"/dev/(null|zero|u?random|tty|stdin|stdout|stderr|fd/\d+)")
_DESCRIPTOR = re.compile(r"\d+-?|-")
_log = logging.getLogger(__name__)

PathAction = Callable[[str], Action]


def shell_actions(
    text: str, reading: PathAction, writing: PathAction, risk: Risk
) -> tuple[Action, ...]:
    """Return one action for each simple command and each redirect, and always at least one.

    If any part cannot be analysed, a last action is added: an uncertain command that could be
    anything. Its subject is the whole text, since any part may decide what it runs. The actions
    that were understood stay certain, so a deny rule still denies them.
    """
    found = _Collector(reading, writing, risk)
    try:
        if "\0" in text:
            found.doubt("it holds a NUL byte")
        walk(text, START, found)
    except OverLimit as limit:
        found.doubt(str(limit))
    except Exception:
        _log.exception("Could not parse a shell command")
        found.doubt(MISREAD)
    actions = list(found.actions)
    whole = Action(kind=ActionKind.COMMAND, subject=text, risk=risk)
    if found.notes:
        note = "; ".join(list(found.notes)[:_MAX_NOTES])
        actions.append(whole.model_copy(update={"certain": False, "note": note, "words": (None,)}))
    elif not any(action.kind is ActionKind.COMMAND for action in actions):
        actions.insert(0, whole)
    return tuple(actions)


class _Collector:
    def __init__(self, reading: PathAction, writing: PathAction, risk: Risk) -> None:
        self.budget = ParseBudget()
        self.moves = 0
        self.actions: dict[Action, None] = {}
        self.notes: dict[str, None] = {}
        self._reading = reading
        self._writing = writing
        self._risk = risk

    def doubt(self, note: str | None) -> None:
        if note:
            self.notes[note] = None

    def command(self, command: SimpleCommand, here: Folders) -> Flow:
        argv = command.argv
        for word in command.assignments:
            self.doubt(assignment_hazard(word.assigns or ""))
        if argv and argv[0].known:
            words = tuple(word.value for word in argv)
            subject = command.canonical
            self._add(
                Action(kind=ActionKind.COMMAND, subject=subject, risk=self._risk, words=words)
            )
        for redirect in command.redirects:
            self._redirect(redirect, here)
        if not argv:
            return Flow.at(here)
        self.doubt(command_hazard(argv))
        moves = self.moves
        if self._wrapped(command, here):
            flow = Flow.at(None) if self.moves != moves else Flow.at(here)
        else:
            flow = after(argv, here)
        if argv[0].value in (None, "cd", "pushd", "popd", "source", "."):
            self.moves += 1
        # A command whose redirect fails does not run, and that goes for `exit` too.
        return Flow(flow.ok, here) if command.redirects and flow.failed == frozenset() else flow

    def _wrapped(self, command: SimpleCommand, here: Folders) -> bool:
        """Collect the commands that this one wraps. Returns whether they run in the same shell."""
        wrapped = unwrap(command)
        self.doubt(wrapped.doubt)
        there = None if wrapped.elsewhere else here
        fed = tuple(each for each in command.redirects if each.feeds_text)
        for words in wrapped.commands:
            with self.budget.deeper():
                self.command(SimpleCommand(words, fed), there)
        if wrapped.script is not None:
            walk(wrapped.script, there, self)
        if wrapped.doubt and wrapped.same_shell:
            self.moves += 1
        return wrapped.same_shell

    def _redirect(self, redirect: Redirect, here: Folders) -> None:
        operator, target = redirect.operator, redirect.target
        piped = target.text.startswith(("<(", ">(")) and target.text.endswith(")")
        if redirect.feeds_text or piped or _NO_FILE.fullmatch(target.value or ""):
            return
        if operator == "<&" or (operator == ">&" and _DESCRIPTOR.fullmatch(target.value or "")):
            return
        if operator == ">&" and (not target.known or re.search(r"[$`'\"\\*?[{~<>]", target.head)):
            self.doubt("bash expands the word after `>&` twice")
        makers = {"<": [self._reading], "<>": [self._reading, self._writing]}
        for make in makers.get(operator, [self._writing]):
            if not target.known:
                self._path(make, target.text, "the path is known only when it runs")
            elif posixpath.isabs(target.head):
                self._path(make, target.head)
            elif not here:
                self._path(make, target.head, "the current folder is known only when it runs")
            else:
                for folder in sorted(here):
                    path = posixpath.join(folder, target.head)
                    # A tilde that the shell did not expand is a literal character.
                    self._path(make, f"./{path}" if path.startswith("~") else path)

    def _path(self, make: PathAction, path: str, doubt: str = "") -> None:
        try:
            action = make(path)
        except (GateError, OSError, ValueError):
            self.doubt("the path of a redirect cannot be resolved")
            return
        self._add(action.model_copy(update={"certain": False, "note": doubt}) if doubt else action)

    def _add(self, action: Action) -> None:
        if len(self.actions) >= MAX_ACTIONS:
            raise OverLimit(f"it has more than {MAX_ACTIONS:,} commands and redirects")
        self.actions[action] = None
