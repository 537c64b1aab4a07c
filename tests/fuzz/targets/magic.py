"""A line is refused or means one thing, and any text can be passed on it unchanged."""

import json
import shlex
from contextlib import nullcontext, suppress
from dataclasses import replace
from types import SimpleNamespace

from IPython.core.error import UsageError

from nbgate.core.errors import GateError
from nbgate.notebook import line as lines
from nbgate.tools.builtins import builtin_tools
from tests.fuzz.targets import text_of

SEEDS = [
    "read_file path=data/a.csv limit=2 --no-raise",
    "shell command=\"wc -l 'a b'\" read='[\"/data\"]' timeout=1e3",
    '--no-raise shell --in df {"command": "echo \'{x}\' --out a"} --out a,b',
    "python --in df,é --out summary\nsummary = df",
    'edit_file --json all=True\n{"path": "a"}',
    "'a [b' c=d",
    '"list_files" {}',
    "write_file --args given path=a\\ b\ntext",
]
WORDS = [*lines.FLAGS, *" \t\n\xa0=,'\"\\{}[]#-", " given ", " path=", " limit=", "None", "$x"]
VARIABLES = {"given": {"path": "a"}, "df": 1}
TOOLS = {
    tool.spec.name: SimpleNamespace(**dict(tool.spec))  # As much of a `ToolInfo` as a line needs.
    for tool in builtin_tools()
}


def target(folder):
    return nullcontext(check)


def check(data):
    text = text_of(data)
    _passes_unchanged(text)
    first, _, body = text.partition("\n")
    try:
        line = lines.parse(first)
    except UsageError:
        return False
    assert lines.parse(_written(line)) == replace(line, json=None)
    assert line.json is None or line.json in first
    with suppress(UsageError, GateError):
        found = lines.arguments(line, body or None, VARIABLES, TOOLS.get)
        assert all(name in found for name, _ in line.pairs)
    return True


def _passes_unchanged(text):
    wanted = {"path": text, "content": text}
    pairs = " ".join(f"{name}={shlex.quote(value)}" for name, value in wanted.items())
    as_json = json.dumps(wanted, ensure_ascii=False)
    for given, expected in ((pairs, wanted), (as_json, as_json)):
        line = lines.parse(f"--in df write_file {given} --no-raise")
        assert lines.arguments(line, None, VARIABLES, TOOLS.get) == expected
        assert (line.inputs, line.outputs, line.raises) == (("df",), (), False)


def _written(line):
    names = {"--args": line.variables, "--in": line.inputs, "--out": line.outputs}
    words = [word for flag, given in names.items() if given for word in (flag, ",".join(given))]
    words += ["--json"] * line.body_is_json + ["--no-raise"] * (not line.raises)
    # Every word is quoted, so that none is taken for JSON.
    words += [line.tool, *map("=".join, line.pairs)]
    return " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)
