"""Read the line and body of `%tool invoke` and `%tool explain`. Nothing in them is evaluated."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from IPython.core.error import UsageError

from nbgate.core.arguments import parse_arguments, value_from_text
from nbgate.core.model import JsonObject
from nbgate.core.record import ToolInfo
from nbgate.core.schema import json_types

FLAGS = ("--args", "--json", "--in", "--out", "--no-raise")
MAX_LENGTH = 100_000
"""The longest line, not counting its JSON. shlex takes time quadratic in a word's length."""

# JSON is cut out before the line is split, since a shell would eat its quotes.
_FLAG = r"(?:--no-raise|--(?:in|out)\s++[\w,]++)"
_TOOL = r"""(?P<quote>["']?)[^\s="'\\-][^\s="'\\]*+(?P=quote)"""
_BEFORE_JSON = re.compile(rf"\s*+(?:{_FLAG}\s++)*+{_TOOL}\s++(?:{_FLAG}\s++)*+(?=[{{\[])")
_FLAGS_AT_END = re.compile(rf"(?:\s++{_FLAG})*+\s*+$")


@dataclass(frozen=True)
class MagicLine:
    """The parsed line of `%tool invoke` or `%tool explain`."""

    tool: str
    pairs: tuple[tuple[str, str], ...] = ()
    json: str | None = None
    variables: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    body_is_json: bool = False
    raises: bool = True


def split(text: str) -> list[str]:
    if len(text) > MAX_LENGTH:
        raise UsageError(
            f"The line is longer than {MAX_LENGTH:,} characters. Put long text in the cell's body."
        )
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"The line cannot be read: {str(error).lower()}.") from None


def parse(text: str) -> MagicLine:
    inline = None
    if match := _BEFORE_JSON.match(text):
        flags = _FLAGS_AT_END.search(text, max(match.end(), len(text) - 1_000))
        end = flags.start() if flags else len(text)
        inline, text = text[match.end() : end], match[0] + text[end:]
    names: dict[str, list[str]] = {"--args": [], "--in": [], "--out": []}
    switches, rest = set(), []
    words = iter(split(text))
    for word in words:
        if word in names:
            names[word] += _names(word, next(words, ""))
        elif word in ("--json", "--no-raise"):
            switches.add(word)
        else:
            rest.append(word)
    if not rest:
        raise UsageError("Name a tool. `%tool list` shows them.")
    return MagicLine(
        tool=rest[0],
        pairs=tuple(map(_pair, rest[1:])),
        json=inline,
        variables=tuple(names["--args"]),
        inputs=tuple(names["--in"]),
        outputs=tuple(names["--out"]),
        body_is_json="--json" in switches,
        raises="--no-raise" not in switches,
    )


def _names(flag: str, text: str) -> list[str]:
    if not all(name.isidentifier() for name in text.split(",")):
        raise UsageError(f"{flag} needs the name of a variable, not {text!r}.")
    return text.split(",")


def look_up(names: Iterable[str], variables: Mapping[str, object]) -> dict[str, object]:
    try:
        return {name: variables[name] for name in names}
    except KeyError as error:
        raise UsageError(f"There is no variable named {error.args[0]}.") from None


def _pair(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if word.startswith("-"):
        raise UsageError(f"{word} is not a flag. They are {', '.join(FLAGS)}.")
    if not name or not equals:
        raise UsageError(f'Expected name=value, not {word!r}. Quote spaces: command="wc -l a.csv".')
    return name, value


def arguments(
    line: MagicLine,
    body: str | None,
    variables: Mapping[str, object],
    describe: Callable[[str], ToolInfo | None],
) -> object:
    """Combine the line and body into arguments. Validating them is left to the gate."""
    whole: list[object] = [line.json] if line.json is not None else []
    whole += look_up(line.variables, variables).values()
    if line.body_is_json and body is not None:
        whole, body = [*whole, body], None
    if len(whole) > 1:
        raise UsageError("Give only one of JSON on the line, --args and --json.")
    if not line.pairs and body is None:
        return whole[0] if whole else {}
    found = parse_arguments(whole[0]) if whole else {}
    for name, value in _fields(line, body, describe(line.tool)):
        if name in found:
            raise UsageError(f"{json.dumps(name)} is given twice.")
        found[name] = value
    return found


def _fields(line: MagicLine, body: str | None, tool: ToolInfo | None) -> list[tuple[str, object]]:
    if tool is None:
        return list(line.pairs)
    schemas: JsonObject = tool.input_schema.get("properties", {})
    fields = [(n, value_from_text(text, json_types(schemas.get(n)))) for n, text in line.pairs]
    if body is None:
        return fields
    if tool.main_argument is None:
        raise UsageError(f"{tool.name} has no text argument for the body to fill. Use --json.")
    # A cell's body always ends in a newline, which belongs in a file and not in a path.
    keeps_newline = tool.main_argument == "content"
    return [*fields, (tool.main_argument, body if keeps_newline else body.removesuffix("\n"))]
