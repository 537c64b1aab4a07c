"""Put a tool's JSON Schema in a form that every provider accepts.

The gate still checks each call against the schema as it was declared.
"""

import json
from typing import Any

from nbgate.core.model import JsonObject

_COMBINATIONS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = (*_COMBINATIONS, "not", "enum", "const", "$ref")
_MAX_DEPTH = 8
_MAX_COUNT = 1_000
_LITERAL_KEYWORDS = ("const", "default", "enum", "examples")
_SCHEMA_MAPS = ("properties", "$defs", "definitions")


def portable(schema: JsonObject) -> JsonObject:
    """Flatten the schema to one object. Top-level constraints move into its description."""
    schema = dict(_without_unsupported(schema))
    rules = {key: schema[key] for key in _REFUSED_AT_THE_TOP if key in schema}
    if not rules:
        return schema
    properties, required = _members(schema, schema, 0)
    rule = f"The arguments must also match this schema: {json.dumps(rules)}"
    return {key: value for key, value in schema.items() if key not in rules} | {
        "type": "object",
        "properties": properties,
        "required": sorted(required),
        "description": f"{schema.get('description', '')} {rule}".strip(),
    }


def _without_unsupported(schema: Any) -> Any:
    """Drop the keywords that llama.cpp cannot compile to a grammar, which fail the request."""
    if isinstance(schema, list):
        return list(map(_without_unsupported, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            kept[key] = {name: _without_unsupported(each) for name, each in value.items()}
        elif not _is_unsupported(key, value):
            kept[key] = value if key in _LITERAL_KEYWORDS else _without_unsupported(value)
    return kept


def _is_unsupported(key: str, value: object) -> bool:
    if key == "pattern" and isinstance(value, str):
        return not (value.startswith("^") and value.endswith("$"))
    return key in ("maxLength", "maxItems") and isinstance(value, int) and value > _MAX_COUNT


def _members(schema: object, root: JsonObject, depth: int) -> tuple[JsonObject, set[str]]:
    """Every property that any branch has, and those that all branches require."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return {}, set()
    properties, required = dict(schema.get("properties", {})), set(schema.get("required", ()))
    branches = {key: schema.get(key, []) for key in _COMBINATIONS}
    branches["allOf"] = [*branches["allOf"], _referred(schema.get("$ref"), root)]
    for key, options in branches.items():
        found = [_members(option, root, depth + 1) for option in options]
        for name, described in (pair for own, _ in found for pair in own.items()):
            known = properties.setdefault(name, described)
            if known != described and name not in schema.get("properties", {}):
                properties[name] = {"anyOf": [known, described]}
        if needs := [names for _, names in found]:
            required |= set.union(*needs) if key == "allOf" else set.intersection(*needs)
    return properties, required


def _referred(reference: object, root: JsonObject) -> object:
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    found: object = root
    for name in reference[2:].split("/"):
        found = found.get(name) if isinstance(found, dict) else None
    return found
