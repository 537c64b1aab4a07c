"""`%%agent`: parse its options, enter its run, and return the results to the notebook."""

import keyword
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbgate.agents.chat import prompt
from nbgate.agents.chat.conversation import Conversation, Conversations
from nbgate.agents.chat.endpoint import endpoint_for
from nbgate.agents.chat.loop import AGENT, Loop, Stopped
from nbgate.agents.chat.notebook_context import NotebookContext
from nbgate.agents.chat.overrulings import tell_of_overrulings
from nbgate.agents.chat.review import run_and_review
from nbgate.agents.chat.variables import Variables
from nbgate.client import scope
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.runs import close_run, open_run, settings_of
from nbgate.core.chat import JoinRun
from nbgate.core.errors import GateError, GateUnreachable
from nbgate.core.run import ReviewTime, RunSettings
from nbgate.core.text import reveal, shortened
from nbgate.llm import ModelError
from nbgate.notebook import line as lines
from nbgate.notebook.display.transcript import Transcript
from nbgate.notebook.errors import MagicParser, ToolFailed
from nbgate.notebook.runs import entered_run, name_of
from nbgate.notebook.surface import Notebook, cell_id, surface_of

MAX_CALLS = 100
_MAX_INTENT = 50_000
_INTERRUPTED = "Interrupted. The next %%agent cell goes on from here."

_conversations = Conversations()


class AgentFailed(ToolFailed):
    """Fails the cell with a short message and no traceback."""


def _variables(text: str) -> list[str]:
    if not all(name.isidentifier() and not keyword.iskeyword(name) for name in text.split(",")):
        raise ArgumentTypeError(f"it takes names of variables, not {text!r}")
    return text.split(",")


def _parse(line: str) -> Namespace:
    parser = MagicParser("%%agent: {}. The request goes below this line. See `%%agent?`.")
    parser.add_argument("--run")
    parser.add_argument("--in", dest="inputs", type=_variables, action="extend", default=[])
    parser.add_argument("--out", dest="outputs", type=_variables, action="extend", default=[])
    parser.add_argument("--new", action="store_true")
    parser.add_argument("--max-calls", type=int)
    parser.add_argument("--max-seconds", type=float)
    parser.add_argument("--replay", choices=["effects", "all", "none"])
    parser.add_argument("--review", choices=["each", "end"])
    parser.add_argument("--no-raise", action="store_true")
    return parser.parse_args(lines.split(line))


def run(shell: InteractiveShell, line: str, body: str, variables: Mapping[str, object]) -> None:
    options, text = _parse(line), body.strip()
    if not text:
        raise UsageError("%%agent: write the request below this line.")
    try:
        _work(shell, options, text, lines.look_up(options.inputs, variables))
    except (GateError, GateUnreachable, ModelError, Stopped) as error:
        if isinstance(error, Stopped):
            shell.push(error.values)
        if not options.no_raise:
            raise AgentFailed(reveal(str(error))) from None
        print(reveal(str(error)))
    except KeyboardInterrupt as interrupt:
        interrupt._render_traceback_ = lambda: [_INTERRUPTED]  # type: ignore[attr-defined]
        raise


def _work(shell: Any, options: Namespace, text: str, inputs: dict[str, object]) -> None:
    surface = surface_of(shell)
    caller = surface.caller()
    endpoint, outer = endpoint_for(caller), _outer_run(surface, options)
    cell = cell_id(shell) or (text if options.run else None)
    namespace = f"in {name_of(outer) or outer}" if outer else f"run {options.run or ''}"
    topic = outer or options.run
    conversation = _conversations.for_cell(topic, namespace, cell, afresh=options.new)
    conversation.requests += (text.strip(),)
    conversation.given = conversation.given.plus(inputs)
    conversation.context = NotebookContext()
    if endpoint.notebook_context:
        conversation.context = NotebookContext.gather(
            surface, AGENT, set(options.outputs) - set(inputs)
        )
    tell_of_overrulings(conversation)
    with _entered(surface, options, text, outer, conversation) as (run_id, settings):
        variables = Variables(conversation, options.outputs)
        variables.give(inputs)
        request = prompt.request(text, inputs, conversation.given, options.outputs)
        news = conversation.take_news()
        conversation.add({"role": "user", "content": f"[{news}]\n\n{request}" if news else request})
        in_notebook = isinstance(surface, Notebook)
        with (
            closing(variables),
            closing(Transcript(shell, surface, endpoint, in_notebook=in_notebook)) as view,
        ):
            has_draft = settings.review is ReviewTime.END
            loop = Loop(
                endpoint, conversation, variables, view, run_id, bool(settings.name), has_draft
            )
            values = run_and_review(loop) if has_draft and outer is None else loop.run()
            shell.push(values)
            view.gave(values)


def _outer_run(surface: Surface, options: Namespace) -> str | None:
    """The run that is open around the cell, unless the cell names another."""
    current = entered_run(surface)
    if current is None or options.run not in (None, name_of(current)):
        return None
    if {options.max_calls, options.max_seconds, options.replay, options.review} != {None}:
        raise UsageError(
            "%%agent: a run is open, so give budgets, --replay and --review to `%tool run`."
        )
    return current


@contextmanager
def _entered(
    surface: Surface, options: Namespace, text: str, outer: str | None, conversation: Conversation
) -> Iterator[tuple[str, RunSettings]]:
    def join(run_id: str, intent: str | None, after: tuple[str, ...] = ()) -> RunSettings:
        query = JoinRun(caller=surface.caller(), run_id=run_id, intent=intent, after=after)
        return link().query(query, RunSettings)

    intent = shortened(text, _MAX_INTENT)
    if outer is not None:
        before = join(outer, intent)
        try:
            join(outer, "\n\n".join(filter(None, (before.intent, intent))))
            yield outer, before
        finally:
            join(outer, before.intent)
        return
    run_id = open_run(_settings(options, intent), surface)
    try:
        settings = join(run_id, intent, conversation.runs)
        conversation.runs += (run_id,)
        with scope.within(run_id):
            yield run_id, settings
    finally:
        close_run(run_id)


def _settings(options: Namespace, intent: str) -> RunSettings:
    try:
        return settings_of(
            name=options.run,
            intent=intent,
            max_calls=MAX_CALLS if options.max_calls is None else options.max_calls,
            max_seconds=options.max_seconds,
            replay=options.replay or "effects",
            review=options.review or "end",
        )
    except ValueError as error:
        raise UsageError(str(error)) from None
