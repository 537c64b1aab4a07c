"""What `%%agent` is told of its notebook with each request."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.client.kernel_variables import kernel_variables
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.core.text import one_line
from nbgate.values.descriptions import described

MAX_VARIABLES = 100

_READ = "read_notebook"
_CELLS = "<cells>"
_HEADING = re.compile(r"^## Cell .*", re.MULTILINE)


@dataclass(frozen=True)
class NotebookContext:
    """The notebook's name, cells and variables, as they were when a request was made."""

    name: str = ""
    cells: str = ""
    """The cells above the request, below a line that names the notebook."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The type and shape of each."""

    @classmethod
    def gather(cls, surface: Surface, agent: str, outputs: Collection[str]) -> "NotebookContext":
        """Variables named in `outputs` are left out, since they hold an earlier result."""
        found = {n: v for n, v in (kernel_variables() or {}).items() if n not in outputs}
        # Data comes before functions and classes, and the newest first.
        names = sorted(found, key=lambda name: not callable(found[name]))[::-1]
        name = one_line(os.path.basename(surface.caller().notebook or ""), 200)
        cells = _cells_above(surface, agent) if name.endswith(".ipynb") else ""
        return cls(name, cells, {name: described(found[name]) for name in names})

    def text(self) -> str:
        parts = [self.cells or f"The notebook is {self.name}."] if self.name else []
        if self.variables:
            lines = [f"- {one_line(n, 80)}: {what}" for n, what in self.variables.items()]
            if len(lines) > MAX_VARIABLES:
                lines[MAX_VARIABLES:] = ["- and more, which list_variables gives"]
            parts.append("\n".join(["Its kernel has these variables:", *lines]))
        inner = "\n\n".join(parts).replace("</notebook", "<\\/notebook")
        return f"<notebook>\n{inner}\n</notebook>" if parts else ""

    def basis(self, said: str) -> dict[str, str]:
        """The facts that a turn may depend on. `said` is the request and the turn's own words."""
        words = {_CELLS, *re.findall(r"\w+", said)}
        return {name: what for name, what in self._facts().items() if name in words}

    def agrees_with(self, basis: Mapping[str, str]) -> bool:
        """Whether a journaled turn's facts still hold. A variable that is gone is ignored."""
        facts = self._facts()
        return all(facts.get(name, what) == what for name, what in basis.items())

    def _facts(self) -> dict[str, str]:
        """Only the cells' sources are hashed, since names and ids change without an edit."""
        sources = _HEADING.sub("", self.cells.partition("\n")[2])
        digest = hashlib.sha256(sources.encode(errors="replace")).hexdigest()
        return {**self.variables, **({_CELLS: digest} if self.cells else {})}


def _cells_above(surface: Surface, agent: str) -> str:
    """Read them through the gate, so policy and masking apply, but outside the agent's run."""
    if _READ in link().functions:
        return ""
    call = CallRequest(
        _READ, {"cells": "above"}, agent=agent, display=False, run_id=surface.run_id()
    )
    result = exchange.invoke(call, surface)
    return result.text if result.ok else ""
