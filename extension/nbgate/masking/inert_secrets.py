"""Find the secrets in arguments and diffs that can be masked whole, with their spaces and signs.

Such a mask could hide a command from the person who approves it. So the text's language must be
known, and by its grammar the secret must be a value that is assigned and that nothing then runs.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from nbgate.masking import quoted_secrets
from nbgate.masking.quoted_secrets import NAME
from nbgate.masking.spans import Span

Finder = Callable[[str], list[Span]]

_MAX_PYTHON = 200_000
"""Parsing cannot be interrupted."""
_SUBSTITUTION = re.compile(r"`|\$[(\[{]")
_SECRET_NAME = re.compile(rf"{NAME}\Z", re.IGNORECASE)

_VARIABLE = r"\$\w|\$\{\w+\}"
# Whatever else the shell has, such as a here-document or a substitution, ends the search.
_SHELL_TOKEN = re.compile(
    r"(?P<space>[ \t]+(?:\\\n)*|#[^\n]*)|(?P<separator>[;&|\n])|(?P<redirect>>[>&|]?|<(?![<(])&?)"
    rf"""|(?P<word>(?:[^ \t\n'"\\`;&|<>()$]|{_VARIABLE}|'[^']*'|"(?:[^"\\`$]|{_VARIABLE})*")++)"""
)
_SHELL_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SHELL_READ = re.compile(rf"\$\{{?!?\w*{NAME}\b", re.IGNORECASE)
_SHELL_RUNNER = re.compile(r"(?<![\w.-])(?:eval|source|xargs|(?:ba|da|k|z)?sh)(?![\w.-])")
"""These run text as code, and a value can reach them without its name."""
_PYTHON_RUNNER = re.compile(r"exec|eval|system|[Pp]open|subprocess|__import__")
_BEFORE_ASSIGNMENTS = ("export", "env")

# Scripts are common in these, and in the files of dot folders, such as a CI service's.
_HAS_SCRIPTS = re.compile(r"(?:\A|/)(?:\.[^./]|(?:package\.json|pyproject\.toml|tox\.ini)\Z)")
_MULTILINE_STRING = re.compile(r"[:-] [|>][\d+-]*\s*$|\"\"\"|'''", re.MULTILINE)
_SETTINGS = re.compile(r"\.(?:(?P<yaml>ya?ml)|(?P<ini>ini|cfg|cnf|properties)|toml|json)\Z", re.I)
_BEFORE_SETTING = re.compile(r"[ \t+-]*[\"']?[\w.-]+[\"']? *(?P<sign>[:=]) *(?P<quote>[\"']?)")
_AFTER_SETTING = re.compile(r"[\"']?,?(?:[ \t]+#.*)?\s*")


def finder_for(fields: Mapping[str, object], key: str) -> Finder | None:
    """For one field of a call's arguments, or of a diff's section. None if it has no language."""
    if key == "command":
        return _in_shell
    if key == "code" and "language" not in fields:
        return _in_python
    is_diff = key == "unified"
    path = fields.get("name" if is_diff else "path")
    if not isinstance(path, str) or not (is_diff or key in ("content", "old", "new")):
        return None
    if path.endswith(".py"):
        return _in_python if key == "content" else lambda text: _in_python_lines(text, is_diff)
    if (kind := _SETTINGS.search(path)) and not _HAS_SCRIPTS.search(path):
        bare_after = ":" if kind["yaml"] else ":=" if kind["ini"] else ""
        return lambda text: _in_settings(text, bare_after)
    return None


def assignments(arguments: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each such secret of a shell command, after what leads up to it where a verdict quotes that.

    One whose text is anywhere else in the arguments is left out, since there it may be code.
    """
    command = arguments.get("command")
    if not isinstance(command, str):
        return
    for span in _in_shell(command):
        value = command[span.start : span.end]
        name = re.split(r"\W", command[: span.start - 2])[-1]
        if json.dumps(arguments).count(json.dumps(value)[1:-1]) == 1:
            for spelling in (value, value.replace("'", "'\"'\"'")):
                yield from ((f"{name}={quote}", spelling) for quote in ("", "'", '"'))


def _literals(text: str) -> list[Span]:
    found = quoted_secrets.literals(text)
    return [span for span in found if not _SUBSTITUTION.search(text, span.start, span.end)]


def _in_shell(text: str) -> list[Span]:
    """Only an assignment before a command. An argument is code to `eval`, `ssh` and the like."""
    literals = {(span.start - 1, span.end + 1): span for span in _literals(text)}
    if not literals or _SHELL_READ.search(text) or _SHELL_RUNNER.search(text):
        return []
    found, place, is_at_start = [], 0, True
    while token := _SHELL_TOKEN.match(text, place):
        name = _SHELL_ASSIGNMENT.match(text, place) if token["word"] else None
        place = token.end()
        if is_at_start and name and (span := literals.get((name.end(), place))):
            is_used = re.search(rf"\b{name[0][:-1]}\b(?!=)", text)
            found += [] if is_used else [span]
        if token["separator"]:
            is_at_start = True
        elif not (token["space"] or name or token["word"] in _BEFORE_ASSIGNMENTS):
            is_at_start = False
    return found


def _in_python(text: str) -> list[Span]:
    literals = _literals(text)
    tree = _parsed(text) if literals else None
    if tree is None or _reads_a_secret(tree):
        return []
    return _constants(tree, text, literals)


def _in_python_lines(text: str, is_diff: bool) -> list[Span]:
    """For a part of a file. A line counts if it is a statement, or an entry of a dict, alone."""
    if not (literals := _literals(text)) or _MULTILINE_STRING.search(text):
        return []
    found = []
    for line in re.finditer(r"(?m)^[ +-][ \t]*(.+)" if is_diff else r"(?m)^[ \t]*(.+)", text):
        code, start = line[1].rstrip(), line.start(1)
        if not re.search(NAME, code, re.IGNORECASE):
            continue
        if code.startswith(("'", '"')):
            code, start = f"{{{code}\n}}", start - 1
        if (tree := _parsed(code)) is None:
            continue
        if _reads_a_secret(tree):
            return []
        found += _constants(tree, code, literals, start)
    return found


def _parsed(code: str) -> ast.Module | None:
    """With a character for each byte, since the tree's columns count bytes."""
    if len(code) <= _MAX_PYTHON:
        errors = (SyntaxError, ValueError, RecursionError, MemoryError)
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            return ast.parse(re.sub(r"[^\0-\x7f]", "x", code))
    return None


def _constants(tree: ast.Module, code: str, literals: list[Span], shift: int = 0) -> list[Span]:
    """Those of the `literals` that are whole strings of the code, which starts at `shift`."""
    starts = [shift, *(shift + end.end() for end in re.finditer(r"\r\n?|\n", code))]
    places = {
        (starts[node.lineno - 1] + node.col_offset, starts[node.lineno - 1] + node.end_col_offset)
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node.end_col_offset and node.lineno == node.end_lineno
    }
    return [span for span in literals if (span.start - 1, span.end + 1) in places]


def _reads_a_secret(tree: ast.Module) -> bool:
    """Whether such a variable is used, other than as in `password=password`, or could be run."""
    nodes = list(ast.walk(tree))
    passed = {
        node.value
        for node in nodes
        if isinstance(node, ast.keyword) and _SECRET_NAME.search(node.arg or "")
    }
    names = (name for node in nodes if node not in passed for name in _names_read(node))
    return any(_SECRET_NAME.search(name) or _PYTHON_RUNNER.fullmatch(name) for name in names)


def _names_read(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()):
            yield name
        case ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Load()):
            yield key
        case ast.Call(args=[ast.Constant(value=str(key)), *_]) if key.isidentifier():
            yield key  # As in `settings.get("password")`.


def _in_settings(text: str, bare_after: str) -> list[Span]:
    """A line that is one setting. A value needs no quotes after one of the signs `bare_after`."""
    if _MULTILINE_STRING.search(text):  # It could be a script.
        return []
    found = []
    for span in quoted_secrets.find(text):
        end = text.find("\n", span.end)
        before = _BEFORE_SETTING.fullmatch(text, text.rfind("\n", 0, span.start) + 1, span.start)
        after = _AFTER_SETTING.fullmatch(text, span.end, len(text) if end < 0 else end)
        if before and after and (before["quote"] or before["sign"] in bare_after):
            found.append(span)
    return [span for span in found if not _SUBSTITUTION.search(text, span.start, span.end)]
