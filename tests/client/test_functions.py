import pytest

from nbgate.client.functions import Function


def spec(body, name=None, schema=None, risk="L2", effect="non_idempotent"):
    return Function.of(body, name, schema, risk, effect, False).spec


def test_a_signature_becomes_a_schema():
    def send(ctx, copies: int, to: str, cc: list[str] | None = None) -> "NotYetDefined":  # noqa: F821
        """Mail the report."""

    made = spec(send)
    assert (made.name, made.description, made.main_argument) == ("send", "Mail the report.", "to")
    assert list(made.input_schema["properties"]) == ["copies", "to", "cc"]
    assert made.input_schema["required"] == ["copies", "to"]
    assert made.input_schema["additionalProperties"] is False


def takes_a_class(handle: Function): ...


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (lambda: 0, {}, "cannot name a tool"),
        (lambda: 0, {"name": "shell"}, "kept for a built-in"),
        (lambda: 0, {"name": "a", "risk": "high"}, "risk must be one of L0, L1, L2, L3"),
        (lambda: 0, {"name": "a", "effect": "write"}, "effect must be one of"),
        (lambda: 0, {"name": "a", "schema": {"type": "string"}}, 'the type "object"'),
        (lambda: 0, {"name": "a", "schema": {"required": "a"}}, "not valid at /required"),
        (takes_a_class, {}, "cannot come from JSON"),
        (lambda: (yield), {"name": "a"}, "cannot be a generator"),
        ("send", {}, "A tool is a function"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_at_once(body, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        spec(body, **options)
