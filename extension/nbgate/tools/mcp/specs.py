"""What a server lists, as specs: names that every provider takes, risks and revisions."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass, field

from nbgate.core.enums import Effect, Risk
from nbgate.core.model import JsonObject
from nbgate.core.schema import compile_schema, json_types
from nbgate.core.text import one_line
from nbgate.core.tool import ToolSource, ToolSpec
from nbgate.policy.language.settings import McpSettings

SEPARATOR = "__"
MAX_NAME = 64

_INVALID_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")
_DEFINING = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")


@dataclass(frozen=True)
class OfferedTools:
    """One server's tools, by our names for them."""

    specs: dict[str, ToolSpec] = field(default_factory=dict)
    own_names: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """A sentence for each tool that cannot be used."""


def offer_of(server: str, settings: McpSettings, listed: list[JsonObject]) -> OfferedTools:
    offer, names = OfferedTools(), our_names(server, [tool["name"] for tool in listed])
    for tool in listed:
        name = names[tool["name"]]
        try:
            if any(other["name"] == tool["name"] and other != tool for other in listed):
                raise ValueError("The server lists it twice, in different ways.")
            if (tool.get("execution") or {}).get("taskSupport") == "required":
                raise ValueError("It runs only as an MCP task, which nbgate cannot start.")
            compile_schema(tool["inputSchema"])
        except ValueError as error:
            offer.left_out[name] = f"The tool {name} is left out. {one_line(str(error), 300)}"
        else:
            offer.specs[name] = _spec(name, tool, settings)
            offer.own_names[name] = tool["name"]
    return offer


def our_names(server: str, own_names: list[str]) -> dict[str, str]:
    """A name that fits is kept. One that is too long, or clashes once mended, gets a digest."""
    repaired = {own: f"{server}{SEPARATOR}{_INVALID_CHARACTER.sub('_', own)}" for own in own_names}
    uses = Counter(repaired.values())
    names = {}
    for own, name in repaired.items():
        if len(name) <= MAX_NAME and (uses[name] == 1 or not _INVALID_CHARACTER.search(own)):
            names[own] = name
    for own in repaired.keys() - names.keys():
        salt = 0
        while (name := f"{repaired[own][: MAX_NAME - 9]}_{_digest(own, salt)[:8]}") in uses:
            salt += 1
        names[own] = name
    return names


def _spec(name: str, tool: JsonObject, settings: McpSettings) -> ToolSpec:
    risk, effect = _from_annotations(tool.get("annotations") or {} if settings.trusted else {})
    schema = tool["inputSchema"]
    fields = schema.get("properties") or {}
    texts = (n for n in schema.get("required") or fields if "string" in json_types(fields.get(n)))
    # The address is part of it, so that another server under the same name inherits nothing.
    address = settings.command, settings.url, settings.sandbox
    return ToolSpec(
        name=name,
        description=tool.get("description") or tool.get("title") or "",
        input_schema=schema,
        risk=settings.risk or risk,
        effect=settings.effect or effect,
        source=ToolSource.MCP,
        main_argument=next(texts, None),
        untrusted=True,
        revision=_digest(address, [tool.get(key) for key in _DEFINING])[:32],
    )


def _from_annotations(hints: JsonObject) -> tuple[Risk, Effect]:
    if hints.get("readOnlyHint"):
        # Such a read, of any URL for one, can carry data away.
        return Risk.L2 if hints.get("openWorldHint") else Risk.L0, Effect.READ
    return (
        Risk.L3 if hints.get("destructiveHint") else Risk.L2,
        Effect.IDEMPOTENT_WRITE if hints.get("idempotentHint") else Effect.NON_IDEMPOTENT,
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
