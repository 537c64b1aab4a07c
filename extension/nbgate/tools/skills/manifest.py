"""Read the front matter of a `SKILL.md`."""

import json
import re
from dataclasses import dataclass
from typing import BinaryIO

from nbgate.core.text import one_line
from nbgate.texts.binary import Binary
from nbgate.texts.encodings import printable
from nbgate.texts.reader import TextReader

MAX_NAME = 64
MAX_DESCRIPTION = 1_024
MAX_FRONT_MATTER = 64_000

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_BARE_WITH_COLON = re.compile(r"""^([\w-]+):[ \t]+([^\s"'|>].*:(?:[ \t].*)?)$""", re.MULTILINE)
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")


class Malformed(Exception):
    """The message follows the file's name and a colon."""


@dataclass(frozen=True)
class Manifest:
    """The front matter of a `SKILL.md`."""

    name: str
    description: str
    flaws: tuple[str, ...]
    """Where it departs from the format, though it can be used."""
    for_models: bool


def read_manifest(file: BinaryIO, folder_name: str) -> Manifest:
    """Nothing but the name and description is acted on: `allowed-tools` grants nothing."""
    fields = _fields(_front_matter(file))
    name, description = (_text(fields, key) for key in ("name", "description"))
    if not description:
        raise Malformed("it has no `description`, by which a model would know when to use it")
    if len(name or folder_name) > 4 * MAX_NAME or not (name or folder_name).isprintable():
        raise Malformed(f"its name must be at most {MAX_NAME} printable characters")
    checks = {
        "it has no `name`, so its folder's is used": not name,
        f"its name, {name}, is not its folder's": name and name != folder_name,
        f"its name should be at most {MAX_NAME} lower-case letters, digits and single hyphens": (
            name and (len(name) > MAX_NAME or name != name.lower() or not _NAME.fullmatch(name))
        ),
        f"its description is cut at {MAX_DESCRIPTION:,} characters": (
            len(description) > MAX_DESCRIPTION
        ),
    }
    flaws = tuple(flaw for flaw, found in checks.items() if found)
    for_models = str(fields.get("disable-model-invocation")).lower() != "true"
    return Manifest(name or folder_name, description[:MAX_DESCRIPTION], flaws, for_models)


def _front_matter(file: BinaryIO) -> str:
    text = ""
    try:
        for piece in TextReader(file).lines():
            if len(text := text + piece) > MAX_FRONT_MATTER:
                break
    except Binary:
        raise Malformed("it is not a text file") from None
    if found := _FRONT_MATTER.match(text[:MAX_FRONT_MATTER]):
        # With as many lines before it as in the file, for the line numbers in errors.
        above = "\n" * text.count("\n", 0, found.start(1))
        # Text that was copied from a web page has no-break spaces, which YAML takes for letters.
        return above + printable(found[1]).replace("\xa0", " ")
    if text.lstrip().startswith("---"):
        raise Malformed(
            f"no line of --- ends its front matter within {MAX_FRONT_MATTER:,} characters"
        )
    raise Malformed("it must start with `name` and `description` between two lines of ---")


def _fields(text: str) -> dict[str, object]:
    import yaml

    try:
        try:
            # This loader makes only text, lists and tables, so `name: 2024` is text too.
            fields = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            # `description: Use when: ...` is not YAML, but other agents take it.
            quoted = _BARE_WITH_COLON.sub(
                lambda m: f"{m[1]}: {json.dumps(m[2], ensure_ascii=False)}", text
            )
            fields = yaml.load(quoted, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        cause = one_line(getattr(error, "problem", None) or str(error), 200)
        raise Malformed(f"its front matter is not valid YAML{where} ({cause})") from None
    if not isinstance(fields, dict):
        raise Malformed("its front matter must be lines of `key: value`")
    return fields


def _text(fields: dict[str, object], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise Malformed(f"its `{key}` must be text, so put it in quotes")
    return " ".join(value.encode(errors="replace").decode().split())
