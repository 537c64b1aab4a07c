"""Arguments are refused in a short message, or arrive at the gate as `json` would read them."""

import json
from contextlib import nullcontext, suppress

from nbgate.core import events, protocol
from nbgate.core.arguments import parse_arguments
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.json_limits import is_crowded
from nbgate.core.schema import check_arguments
from nbgate.tools.builtins import builtin_tools
from tests.fuzz.targets import JSON_WORDS, text_of

SEEDS = [
    '{"path": "data/a.csv", "offset": 2, "limit": 10}',
    '{"command": "ls", "timeout": 1.5, "read": ["/data", "é\\u00e9\\ud83d\\ude00"]}',
    '{"path": "a", "old": "\\"[,{\\\\", "new": "", "all": true}',
    '\ufeff {"a": {"b": [[], {}, null, -0.0, 1e308, 123456789012345678901234567890]}}',
    '{"a":' * 64 + "1" + "}" * 64,
    "[1]",
]
WORDS = JSON_WORDS
TOOLS = builtin_tools()


def target(folder):
    return nullcontext(check)


def check(data):
    return any([_is_read(data), _is_read(text_of(data))])


def _is_read(raw):
    try:
        parsed = parse_arguments(raw)
    except GateError as error:
        _is_fit_to_send(error)
        return False
    text = json.dumps(parsed, allow_nan=False)
    if parsed:
        given = raw if isinstance(raw, str) else raw.decode(json.detect_encoding(raw))
        expected = json.loads(given.removeprefix("\ufeff"))
        assert text == json.dumps(expected) == json.dumps(parse_arguments(parsed))
    frame = protocol.frame(events.RunFunction(arguments=parsed, idempotency_key=""))
    arrived = protocol.from_gate().validate_json(frame[protocol.HEADER.size :])
    assert json.dumps(arrived.arguments) == text

    count = _values_in(parsed)
    assert not is_crowded(text, max(count, 1))
    assert count < 3 or is_crowded(text, (count - 1) // 2)

    for tool in TOOLS:
        try:
            tool.validate(parsed)
        except GateError as error:
            _is_fit_to_send(error)
    with suppress(GateError):
        check_arguments(TOOLS[0].spec.input_schema, parsed)
    return True


def _is_fit_to_send(error):
    assert error.code is ErrorCode.INVALID_ARGUMENTS
    assert error.message.endswith("Nothing ran.")
    assert len(error.message.encode().decode()) < 1_200


def _values_in(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(1 + _values_in(item) for item in items)
