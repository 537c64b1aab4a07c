"""Find the statements that set a library's state, such as a seed, which no variable shows."""

import ast
import re
import warnings

_HINT = re.compile(r"seed|set_|\.use\b|environ|rcParams|options|getcontext|\.rc\b|sns\.set\b")
_SETTER = re.compile(
    r"(.*\.)?(\w*seed\w*|set_(option|config|theme|style|context|palette|printoptions))"
    r"|.*\b(style|matplotlib|mpl)\.use|(plt|mpl|matplotlib)\.rc|sns\.set"
    r"|.*\b(environ|rcParams)\.(update|setdefault|pop)"
)
_STATE = re.compile(r"\b(environ|rcParams)\[|\b(pd|pandas)\.options\.|getcontext\(\)\.")


def settings_in(code: str) -> list[str]:
    """Those statements, with the assignments in the same code to the names that they use."""
    if not _HINT.search(code):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
        found = [node for node in nodes if _is_setting(node)]
        used = {name.id for node in found for name in ast.walk(node) if isinstance(name, ast.Name)}
        assignments = (node for node in nodes if isinstance(node, ast.Assign))
        found += (a for a in assignments if used.intersection(map(ast.unparse, a.targets)))
        return list(map(ast.unparse, found))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _is_setting(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return _SETTER.fullmatch(ast.unparse(node.value.func)) is not None
    return isinstance(node, ast.Assign) and any(_STATE.search(ast.unparse(t)) for t in node.targets)
