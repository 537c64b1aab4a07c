"""The message history of `%%agent`, and which conversation a cell belongs to."""

import hashlib
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from nbgate.agents.chat.notebook_context import NotebookContext
from nbgate.agents.worker_context import UserValues
from nbgate.core.call import new_id
from nbgate.core.chat import TurnKey
from nbgate.core.model import JsonObject
from nbgate.llm import NATIVE

_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")
_BROKEN_OFF = "(An error ended this request here. I will not go on with it unless asked to.)"


@dataclass
class Conversation:
    """The state of one `%%agent` conversation.

    Fields are replaced and never mutated, so a shallow copy is a snapshot.
    """

    messages: tuple[JsonObject, ...] = ()
    outline: tuple[JsonObject, ...] = ()
    """The messages, without the output of the calls that ran."""
    runs: tuple[str, ...] = ()
    given: UserValues = field(default_factory=UserValues)
    """Every value that the user has passed in so far."""
    unsent: dict[str, object] = field(default_factory=dict)
    """The `--in` values that the `python` worker does not have yet."""
    borrowed: dict[str, object] = field(default_factory=dict)
    """The kernel's variables that `use_variables` has copied."""
    context: NotebookContext = field(default_factory=NotebookContext)
    """What the model is told with the latest request."""
    rejected_calls: tuple[str, ...] = ()
    """The ids of the calls that the reviewer rejected, until the user overrules that."""
    has_variables: bool = False
    """Whether `python` has been called in it."""
    requests: tuple[str, ...] = ()
    """What the user typed in each of its cells."""
    request_index: int = 0
    """The index in `messages` of the latest request."""
    has_failed: bool = False
    """Whether an error of the model ended that request."""
    max_characters: int | None = None
    """The estimated size of the model's context. None until the conversation has overflowed it."""
    last_prompt: tuple[tuple[JsonObject, ...], int] = ((), 0)
    """What the model was last sent, and the tokens that its server counted."""
    takes_pictures: bool = True
    id: str = field(default_factory=new_id)
    namespace: str = ""
    """The worker's namespace for its variables. A new conversation in the same run reuses it."""
    cells: tuple[str, ...] = ()
    """An id for each execution so far of a cell that can be run again."""
    news: str = ""
    """What became of the last request's draft, if the model must be told with the next request."""
    sent_news: str = ""
    """The news that went with the latest request."""

    def add(self, message: JsonObject, outline_text: str | None = None) -> None:
        self.messages += (message,)
        self.outline += (message if outline_text is None else message | {"content": outline_text},)

    def take_news(self) -> str:
        self.sent_news, self.news = self.news, ""
        return self.sent_news

    def begin_request(self) -> None:
        """Drop an unanswered request or close a failed one, so the model does not resume it."""
        if len(self.messages) == self.request_index + 1:
            self.messages, self.outline = self.messages[:-1], self.outline[:-1]
            self.news = self.sent_news
        elif self.has_failed:
            self.add({"role": "assistant", "content": _BROKEN_OFF})
        self.request_index, self.has_failed = len(self.messages), False

    def request_digest(self) -> str:
        """Identifies the latest request, whatever the model and its tools have said so far."""
        latest = self.requests[-1]
        return hashlib.sha256(ascii([latest, self.requests.count(latest)]).encode()).hexdigest()

    def key(self, user_setup: object, nbgate_setup: object) -> TurnKey:
        """The journal key for the next turn.

        The outline digest omits nbgate's own prompts, so journaled turns survive an upgrade.
        """

        def digest(*parts: object) -> str:
            text = _ADDRESS.sub("", json.dumps(parts, sort_keys=True))
            return hashlib.sha256(text.encode()).hexdigest()

        whole = digest(user_setup, nbgate_setup, _plain(self.messages))
        return TurnKey(whole=whole, outline=digest(user_setup, _plain(self.outline)))


def _plain(messages: tuple[JsonObject, ...]) -> list[JsonObject]:
    """Without signatures and pictures, which differ each time and follow from the rest."""
    return [{k: v for k, v in each.items() if k not in (NATIVE, "images")} for each in messages]


class Conversations:
    """One conversation for each run name. Rerunning a cell rewinds to just before that cell."""

    def __init__(self) -> None:
        self._cells: dict[Hashable, list[tuple[Hashable, Conversation]]] = {}

    def for_cell(
        self, topic: Hashable, namespace: str, cell: Hashable | None, *, afresh: bool
    ) -> Conversation:
        cells = self._cells.setdefault(topic, [])
        known = [name for name, _ in cells]
        if cell is not None and cell in known:
            del cells[known.index(cell) :]
        conversation = replace(cells[-1][1]) if cells else Conversation()
        if afresh:
            runs = conversation.runs if topic else ()
            conversation = Conversation(runs=runs, cells=conversation.cells)
        conversation.namespace = namespace
        conversation.begin_request()
        if cell is not None:
            conversation.cells += (new_id(),)
        cells.append((cell, conversation))
        return conversation
