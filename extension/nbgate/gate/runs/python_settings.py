"""Find the statements that set a library's state, such as a seed, which no variable shows."""

import ast
import os
import re
import warnings

_SETTER = re.compile(
    r"(.*\.)?(\w*seed\w*|set_(option|config|theme|style|context|palette|printoptions))"
    r"|.*\b(style|matplotlib|mpl)\.use|(plt|mpl|matplotlib)\.rc|sns\.set"
    r"|.*\b(environ|rcParams)\.(update|setdefault|pop)"
)
_STATE = re.compile(r"\b(environ|rcParams)\[|\b(pd|pandas)\.options\.|getcontext\(\)\.")
_DUCKDB_WRITE = re.compile(
    r"(?is)duckdb\.(register\b|\w+\(.*\b(create|insert|update|delete|alter|drop|set)\s)"
)


def settings_in(code: str, cwd: str) -> list[str]:
    """Those statements, with the assignments in the same code to the names that they use."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
        found = [node for node in nodes if _is_setting(node, cwd)]
        used = {name.id for node in found for name in ast.walk(node) if isinstance(name, ast.Name)}
        assignments = (node for node in nodes if isinstance(node, ast.Assign))
        found += (a for a in assignments if used.intersection(map(ast.unparse, a.targets)))
        return list(map(ast.unparse, found))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _is_setting(node: ast.AST, cwd: str) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        name = ast.unparse(node.value.func)
        is_write = name.startswith("duckdb.") and _DUCKDB_WRITE.match(ast.unparse(node))
        return bool(is_write or _SETTER.fullmatch(name) or _is_in_own_module(name, cwd))
    targets = map(ast.unparse, node.targets) if isinstance(node, ast.Assign) else ()
    return any(_STATE.search(name) or _is_in_own_module(name, cwd) for name in targets)


def _is_in_own_module(name: str, cwd: str) -> bool:
    module, dot, _ = name.partition(".")
    files = (f"{cwd}/{module}.py", f"{cwd}/{module}/__init__.py")
    return bool(dot) and module.isidentifier() and any(map(os.path.isfile, files))
