"""Check arguments against a JSON Schema."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, cast

from nbgate.core.arguments import invalid
from nbgate.core.model import JsonObject

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_MAX_ERRORS = 100


def compile_schema(schema: JsonObject) -> "Validator":
    """Raise ValueError unless `schema` is a valid schema for an object, complete in itself."""
    # Not `jsonschema`: beside Jupyter's packages, that takes seconds to import.
    import jsonschema_rs

    if schema.get("type", "object") != "object":
        raise ValueError('A tool\'s schema must have the type "object".')
    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ValidationError as error:
        where = "/".join(map(str, error.instance_path))
        raise ValueError(f"The schema is not valid at /{where}: {error.message}") from None


def check_arguments(schema: JsonObject, arguments: JsonObject) -> None:
    """Raise a `GateError` that names the fields that do not fit."""
    errors = list(islice(compile_schema(schema).iter_errors(arguments), _MAX_ERRORS))
    if errors:
        raise invalid(problem for error in errors for problem in _problems(error))


def _problems(error: "ValidationError") -> Iterator[str]:
    path, detail = [str(part) for part in error.instance_path], error.kind.as_dict()
    if error.kind.name == "required":
        yield f"`{'.'.join([*path, str(detail['property'])])}` is required"
    elif isinstance(unknown := detail.get("unexpected"), list):
        yield from (f"`{'.'.join([*path, str(name)])}` is an unknown field" for name in unknown)
    else:
        yield f"`{'.'.join(path) or 'arguments'}`: {error.message}"


def json_types(schema: object) -> set[str]:
    """The JSON types that a field's schema admits. Empty if it does not say."""
    if not isinstance(schema, dict):
        return set()
    declared = schema.get("type", [])
    found = {declared} if isinstance(declared, str) else set(declared)
    if any(isinstance(choice, str) for choice in schema.get("enum", ())):
        found.add("string")
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        found |= json_types(branch)
    return found


def as_run(schema: JsonObject, arguments: JsonObject) -> JsonObject:
    """Valid arguments as a function will see them: with its defaults, and 1.0 as an integer."""
    fields = {n: f for n, f in schema.get("properties", {}).items() if isinstance(f, dict)}
    defaults = {n: f["default"] for n, f in fields.items() if f.get("default") is not None}
    return defaults | {name: _whole(value, fields.get(name)) for name, value in arguments.items()}


def _whole(value: object, field: JsonObject | None) -> object:
    if isinstance(value, list) and field is not None:
        inner = next((b["items"] for b in (field, *field.get("anyOf", ())) if "items" in b), None)
        return [_whole(item, inner if isinstance(inner, dict) else None) for item in value]
    is_whole = isinstance(value, float) and value.is_integer()
    return int(cast(float, value)) if is_whole and "integer" in json_types(field) else value
