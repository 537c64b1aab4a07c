"""Offer the gate's tools as smolagents tools."""

import keyword
from typing import Any

from smolagents import Tool

from nbgate.agents.catalog import OfferedTool
from nbgate.agents.guards import scope
from nbgate.core.errors import ToolError
from nbgate.core.image import Image
from nbgate.core.model import JsonObject
from nbgate.core.result import Result
from nbgate.core.schema import json_types


class GateTool(Tool):
    """One of the gate's tools, as a smolagents `Tool`."""

    output_type = "string"
    skip_forward_signature_validation = True

    def __init__(self, offer: OfferedTool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._offer = offer
        self.images: list[Image] = []
        """The pictures of its calls in the step that is running."""
        self.name = offer.name.replace("-", "_") + ("_" if keyword.iskeyword(offer.name) else "")
        self.description = offer.description
        self._required = offer.schema.get("required", ())
        # Required fields come first, since code may pass arguments by position.
        given = offer.schema["properties"].items()
        fields = sorted(given, key=lambda field: field[0] not in self._required)
        self.inputs = {name: _input(field, name in self._required) for name, field in fields}

    def forward(self, /, *positional: Any, **by_name: Any) -> str:
        return self._call(dict(zip(self.inputs, positional, strict=False)) | by_name).text

    def for_code(self, given: JsonObject) -> str:
        result = self._call(given)
        if not result.ok:
            raise ToolError(result.text)
        return result.text

    def _call(self, given: JsonObject) -> Result:
        # smolagents tells the model that whatever is optional may be null.
        arguments = {k: v for k, v in given.items() if v is not None or k in self._required}
        within = scope()
        result = self._offer.call(arguments, within.agent if within else None, needs_value=True)
        self.images += result.images
        return result


def _input(field: object, required: bool) -> JsonObject:
    declared = field if isinstance(field, dict) else {}
    kinds = sorted(json_types(declared) - {"null"}) or ["any"]
    made = {"type": kinds[0] if len(kinds) == 1 else kinds}
    made["description"] = declared.get("description", "")
    for branch in (*declared.get("anyOf", ()), declared):
        made |= {
            k: branch[k] for k in ("enum", "items") if k in branch and "$ref" not in str(branch[k])
        }
    return made if required else {**made, "nullable": True}
