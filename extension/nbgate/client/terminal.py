"""Calls made from a script. All that is shown goes to stderr, so stdout stays the script's own."""

import codecs
import os
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from shlex import quote
from typing import TextIO

from nbgate.client import prompt
from nbgate.client.link import link
from nbgate.client.script_name import own_script
from nbgate.client.status_line import StatusLine
from nbgate.client.text_card import card_text, how_to_answer
from nbgate.core import events
from nbgate.core.call import Caller, Route
from nbgate.core.confirmation import Answer, Confirmation, State
from nbgate.core.review import ReviewState
from nbgate.core.text import harmless, one_line, reveal

_prompting = threading.Lock()
_said: set[str] = set()


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def can_prompt() -> bool:
    # A kernel's `!command` gets a terminal into which nobody can type.
    in_kernel = "JPY_PARENT_PID" in os.environ
    return not in_kernel and _is_terminal(sys.stdin) and _is_terminal(sys.stderr)


def _say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _is_rejection(event: events.Reviewed) -> bool:
    return event.opinion.stand is ReviewState.REJECTED


class Terminal:
    """The `Surface` for scripts and terminal IPython.

    A script is one run. In IPython, `run` gives the number of the input, and each input is a run.
    """

    def __init__(self, start: str | None, run: Callable[[], int] = lambda: 0) -> None:
        self._run = run
        self._start = start

    def caller(self) -> Caller:
        return link().caller(self._start, None, script=own_script())

    def run_id(self) -> str:
        return f"{link().id}-{self._run()}"

    def route(self) -> Route:
        return Route.PROMPT if can_prompt() else Route.NOBODY

    def presenter(self, tool: str, display: bool, cancel: Callable[[str], None]) -> "_Presenter":
        return _Presenter(streams=display and _is_terminal(sys.stderr))


class _Presenter:
    def __init__(self, streams: bool) -> None:
        self._streams = streams
        self._is_rejected = False
        self._status = StatusLine()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def show(self, event: events.Event) -> None:
        if self._streams:
            self._status.show(event.text if isinstance(event, events.Progress) else "")
        if isinstance(event, events.Notice) and event.text not in _said:
            _said.add(event.text)
            _say(f"nbgate: {reveal(event.text)}")
        elif isinstance(event, events.Output) and self._streams:
            gap = f"\n[… {event.skipped:,} bytes left out …]\n" if event.skipped else ""
            _say(gap + harmless(self._decoder.decode(event.data)), end="")
        elif isinstance(event, events.NeedsConfirmation) and event.token is None:
            asked = event.confirmation
            _say(f"nbgate: waiting: {one_line(asked.summary, 100)}\n{how_to_answer(asked)}")
        elif isinstance(event, events.Reviewed) and (self._streams or _is_rejection(event)):
            self._is_rejected |= _is_rejection(event)
            _say(f"nbgate: {event.opinion.lines()[-1]}")
        elif isinstance(event, events.Finished) and self._is_rejected:
            name = reveal(quote(event.result.call_id))
            _say(f"nbgate: to overrule the reviewer: jupyter nbgate overrule {name}")
        elif isinstance(event, events.Settled) and event.confirmation.state is State.EXPIRED:
            _say("nbgate: the confirmation expired.")

    def tick(self) -> None:
        pass

    def show_traceback(self, text: str) -> None:
        _say(harmless(text), end="")

    def prompt(
        self, confirmation: Confirmation, problem: str | None, settled: Callable[[], bool]
    ) -> Answer | None:
        with _prompting:
            if problem is None:
                _say(f"\n{card_text(confirmation, samples=True)}")
            return prompt.ask(confirmation, lambda question: _read(question, settled), problem)

    def close(self) -> None:
        self._status.show("")


def _read(question: str, settled: Callable[[], bool]) -> str:
    import termios

    # Discard anything typed before the question appeared.
    with suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    _say(question, end="")
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        if settled():
            _say("")
            return ""
    return str(sys.stdin.readline()).removesuffix("\n")
