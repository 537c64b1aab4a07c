import json
from enum import Enum
from pathlib import Path

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.core.arguments import MAX_BYTES, MAX_DEPTH, parse_arguments, value_from_text
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.schema import check_arguments, compile_schema


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def circular():
    value = {}
    value["self"] = value
    return value


BAD = {
    "broken JSON": ('{"path": ', "not valid JSON"),
    "trailing text": ('{"a": 1} and more', "not valid JSON"),
    "bytes that are no text": (b'{"a": "\xff"}', "not valid JSON"),
    "an array": ("[1]", "not an array"),
    "a string": ('"a.csv"', "not a string"),
    "null": ("null", "not null"),
    "a number": (7, "not a number"),
    "NaN as text": ('{"limit": NaN}', "`limit` is NaN"),
    "an overflow": ('{"a": [1e999]}', "`a.0` is NaN or infinite"),
    "NaN as a value": ({"limit": float("nan")}, "`limit` is NaN"),
    "a NUL byte": ('{"path": "a\\u0000b"}', "`path` holds a NUL byte"),
    "a NUL in a name": ({"a\0": 1}, "name holds a NUL byte"),
    "half a surrogate pair": ('{"path": "\\ud800"}', "`path` is not valid Unicode"),
    "a key given twice": ('{"path": "a", "path": "b"}', "`path` is given twice"),
    "a key that is no string": ({1: "a"}, "not a string"),
    "an object": ({"a": object()}, "`a` is a Python object"),
    "a huge integer": ({"a": 10**5000}, "more than 1,000 digits"),
    "just too deep": (nested(MAX_DEPTH + 1), "nested more than 64"),
    "far too deep": (nested(100_000), "nested more than 64"),
    "a cycle": (circular(), "nested more than 64"),
}


@pytest.mark.parametrize(("raw", "message"), BAD.values(), ids=BAD)
def test_bad_input_is_refused_with_its_cause(raw, message):
    with pytest.raises(GateError, match=message) as caught:
        parse_arguments(raw)
    assert caught.value.code is ErrorCode.INVALID_ARGUMENTS
    assert caught.value.message.endswith("Nothing ran.")


@pytest.mark.parametrize("form", [dict, json.dumps])
def test_the_size_limit_holds_for_text_and_for_values(form):
    assert parse_arguments(form({"content": "x" * (MAX_BYTES - 100)}))
    with pytest.raises(GateError, match="larger than 32 MiB"):
        parse_arguments(form({"content": "x" * MAX_BYTES}))


@pytest.mark.parametrize("raw", [None, "", " \n", b"", "{}", "\ufeff{}", "{}".encode("utf-16")])
def test_nothing_means_no_arguments(raw):
    assert parse_arguments(raw) == {}


def test_the_deepest_allowed_input_is_read():
    assert parse_arguments(nested(MAX_DEPTH)) == json.loads(nested(MAX_DEPTH))


def test_paths_and_tuples_become_json_and_are_copied():
    paths = [Path("a/b.csv")]
    parsed = parse_arguments({"read": paths, "pair": (1, 2)})
    paths.append("secret")
    assert parsed == {"read": ["a/b.csv"], "pair": [1, 2]}


text = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | text
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(text, v), max_leaves=10)


@given(st.dictionaries(text, values, max_size=4))
def test_any_json_object_comes_through_unchanged(arguments):
    assert parse_arguments(json.dumps(arguments)) == parse_arguments(arguments) == arguments


def test_at_most_five_fields_are_named():
    schema = {"properties": {}, "required": list("abcdefg"), "additionalProperties": False}
    with pytest.raises(GateError) as caught:
        check_arguments(schema, {})
    assert caught.value.message.count("is required") == 5
    assert "and 2 more" in caught.value.message


def test_a_schema_cannot_refer_to_anything_outside_itself(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(ValueError, match="not valid"):
        compile_schema({"$ref": (tmp_path / "other.json").as_uri()})


@pytest.mark.parametrize(
    ("typed", "types", "value"),
    [
        ("007", {"string"}, "007"),
        ("true", {"string", "null"}, "true"),
        ("7", {"integer"}, 7),
        ("seven", {"integer"}, "seven"),
        ("True", {"boolean"}, True),
        ("/data", {"array", "null"}, ["/data"]),
        ('["a", "b"]', {"array"}, ["a", "b"]),
    ],
)
def test_typed_text_takes_the_type_of_its_field(typed, types, value):
    assert value_from_text(typed, types) == value


def test_enums_and_numpy_scalars_give_their_values():
    names = Enum("Names", {"OUT": "out.csv"}, type=str)
    given = {"path": names.OUT, "limit": numpy.int64(5), "all": numpy.True_}
    assert json.dumps(parse_arguments(given)) == '{"path": "out.csv", "limit": 5, "all": true}'
