"""Describe an agent's own tool to the gate."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

from nbgate.agents.guards import Guard
from nbgate.client.link import link
from nbgate.core.enums import Effect, Risk
from nbgate.core.model import JsonObject
from nbgate.core.protocol import MAX_ID
from nbgate.core.schema import compile_schema
from nbgate.core.text import one_line
from nbgate.core.tool import ToolSource, ToolSpec
from nbgate.tools.builtins import RESERVED_NAMES

_MAX_NAME = 128
_OPEN = {"allOf", "anyOf", "oneOf", "$ref", "if", "additionalProperties", "patternProperties"}


@dataclass(frozen=True)
class FrameworkTool:
    """A tool that belongs to the agent's framework, as opposed to one of the gate's."""

    name: str
    description: str
    schema: JsonObject
    inert: bool = False
    """True if it only starts a sub-agent or does bookkeeping, and so needs no approval."""

    def spec(self, guard: Guard) -> ToolSpec:
        name = gate_name(self.name)
        fields: JsonObject = {"risk": Risk.L2, "effect": Effect.NON_IDEMPOTENT}
        if self.inert:
            fields = {"risk": Risk.L0, "effect": Effect.READ}
        if registered := link().functions.get(name):
            fields = registered.spec.model_dump(exclude={"main_argument"})
        if mark := guard.marks.get(self.name) or guard.marks.get(name):
            fields |= mark.model_dump(exclude_none=True)
        schema = _checkable(json.dumps(self.schema, default=str))
        fields |= {"name": name, "description": self.description, "input_schema": schema}
        return ToolSpec(**fields | {"source": ToolSource.FUNCTION})


def agent_name(name: str | None) -> str | None:
    """The agent's name in the form that the gate accepts: one line of limited length."""
    return one_line(name, MAX_ID) if name else None


def gate_name(name: str) -> str:
    """Make a valid tool name. Built-in names are prefixed, so rules on them stay unambiguous."""
    name = re.sub(
        r"[^A-Za-z0-9_.-]", lambda found: "_" if found[0].isascii() else f"u{ord(found[0]):x}", name
    )
    if name in RESERVED_NAMES or name == "load_skill" or not re.match("[A-Za-z_]", name):
        name = f"agent_{name}"
    return name[:_MAX_NAME]


@lru_cache(maxsize=1_024)
def _checkable(text: str) -> JsonObject:
    schema: JsonObject = json.loads(text)
    try:
        compile_schema(schema)
    except ValueError:
        return {"type": "object"}  # The framework still does its own validation.
    if schema.get("properties") and not _OPEN & schema.keys():
        # Refuse unknown fields, or the card could show a `dry_run` that the tool ignores.
        return {**schema, "additionalProperties": False}
    return schema
