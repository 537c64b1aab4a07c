"""The message history of `%%agent`, and which conversation a cell belongs to."""

import hashlib
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from nbgate.agents.worker_context import UserValues
from nbgate.core.call import new_id
from nbgate.core.chat import TurnKey
from nbgate.core.model import JsonObject

_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")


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
    unsent: dict[str, object] = field(default_factory=dict)
    """The `--in` values that the `python` worker does not have yet."""
    id: str = field(default_factory=new_id)
    namespace: str = ""
    """Names its variables in the worker. A new conversation of the same run takes that over."""
    cells: tuple[str, ...] = ()
    """An id for each execution so far of a cell that can be run again."""

    def add(self, message: JsonObject, outline_text: str | None = None) -> None:
        self.messages += (message,)
        self.outline += (message if outline_text is None else message | {"content": outline_text},)

    def key(self, users: object, ours: object) -> TurnKey:
        """The journal key for the next turn. `users` is the user's setup, and `ours` nbgate's.

        The outline digest omits nbgate's own prompts, so journaled turns survive an upgrade.
        """

        def digest(*parts: object) -> str:
            text = _ADDRESS.sub("", json.dumps(parts, sort_keys=True))
            return hashlib.sha256(text.encode()).hexdigest()

        whole = digest(users, ours, self.messages)
        return TurnKey(whole=whole, outline=digest(users, self.outline))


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
        if cell is not None:
            conversation.cells += (new_id(),)
        cells.append((cell, conversation))
        return conversation
