"""Keep a model's text as text, in a code cell and in a Markdown cell."""

import ast
import re

from nbgate.core.text import reveal

_LINE = 88


def literal(text: str) -> str:
    """A Python string that is easy to read where that is safe, and `repr` otherwise."""
    if "\n" not in text.removesuffix("\n"):
        return repr(text)
    if reveal(text) == text:
        for quotes in ('"""', "'''"):
            block = ("r" if "\\" in text else "") + quotes + text + quotes
            if quotes not in text and _value_in_a_cell(block) == text:
                return block
    return "(\n" + "".join(f"    {line!r}\n" for line in text.splitlines(keepends=True)) + ")"


def call(function: str, *arguments: str) -> str:
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= _LINE or (len(arguments) == 1 and "\n" in line):
        return line
    return f"{function}(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def parsed(code: str) -> ast.Module | None:
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return None


def as_cell(code: str) -> str:
    """The code as it is, unless IPython would take it for something else."""
    code = without_magic(code)
    plain, seen = parsed(code), parsed(_transformed(code))
    if plain and seen and ast.dump(plain) == ast.dump(seen):
        return code.rstrip("\n")
    return call("exec", literal(code))


def without_magic(code: str) -> str:
    """`%matplotlib` is the one that the `python` tool passes over."""
    return code if parsed(code) else re.sub(r"(?m)^%matplotlib.*$", "", code)


def block(text: str) -> str:
    """A Markdown fence that the text cannot close."""
    fence = "`" * max((len(run) + 1 for run in re.findall("``+", text)), default=3)
    return f"{fence}text\n{reveal(text)}\n{fence}"


def _value_in_a_cell(source: str) -> object:
    tree = parsed(_transformed(f"_ = {source}"))
    match tree.body if tree else None:
        case [ast.Assign(value=ast.Constant(value=value))]:
            return value
    return None


def _transformed(cell: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        text: str = TransformerManager().transform_cell(cell)
    except (SyntaxError, RuntimeError):
        return "?"
    return text
