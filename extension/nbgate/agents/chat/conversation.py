"""What has been said so far, and which conversation a cell belongs to."""

import hashlib
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from nbgate.agents.worker_context import Given
from nbgate.core.chat import TurnKey
from nbgate.core.model import JsonObject

_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")


@dataclass(frozen=True)
class Owed:
    """What the worker is to be given with its next call."""

    values: dict[str, object] = field(default_factory=dict)
    replayed: tuple[str, ...] = ()
    """Code that did not run, whose imports and definitions are still needed."""
    lost: frozenset[str] = frozenset()
    """Variables to remove, such as those that this code used and no snapshot could hold."""


@dataclass
class Conversation:
    """No field is changed in place, so that a shallow copy is a snapshot."""

    messages: tuple[JsonObject, ...] = ()
    outline: tuple[JsonObject, ...] = ()
    """The messages, without the output of the calls that ran."""
    runs: tuple[str, ...] = ()
    given: Given = field(default_factory=Given)
    names: frozenset[str] = frozenset()
    """Every word of its code that may be a variable."""
    owed: Owed = field(default_factory=Owed)

    def add(self, message: JsonObject, gist: str | None = None) -> None:
        self.messages += (message,)
        self.outline += (message if gist is None else message | {"content": gist},)

    def key(self, users: object, ours: object) -> TurnKey:
        """The outline leaves out nbgate's own words, so that an upgrade keeps journaled turns."""

        def digest(*parts: object) -> str:
            text = _ADDRESS.sub("", json.dumps(parts, sort_keys=True))
            return hashlib.sha256(text.encode()).hexdigest()

        whole = digest(users, ours, self.messages)
        return TurnKey(whole=whole, outline=digest(users, self.outline))


class Conversations:
    """One for each run's name. A cell that is run again takes it up from where that cell began."""

    def __init__(self) -> None:
        self._cells: dict[Hashable, list[tuple[Hashable, Conversation]]] = {}

    def for_cell(self, topic: Hashable, cell: Hashable | None, *, afresh: bool) -> Conversation:
        cells = self._cells.setdefault(topic, [])
        known = [name for name, _ in cells]
        if cell is not None and cell in known:
            del cells[known.index(cell) :]
        conversation = replace(cells[-1][1]) if cells else Conversation()
        if afresh:
            conversation = Conversation(runs=conversation.runs if topic else ())
        cells.append((cell, conversation))
        return conversation
