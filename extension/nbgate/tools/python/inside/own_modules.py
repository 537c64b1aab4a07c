"""Find the user's own modules that a call relies on. Python reads each only at its first import."""

import ast
import hashlib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from .cells import is_installed

_HOLD_DATA = frozenset({"duckdb", "pyspark"})
"""Installed packages that keep tables between calls, with no variable that refers to them."""
_HARMLESS_CALLS = frozenset(
    {"Path", "PurePath", "TypeVar", "compile", "frozenset", "getLogger", "namedtuple", "resolve"}
    | {"classmethod", "dataclass", "field", "property", "staticmethod"}
)
_CONTAINERS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)


class _Source(NamedTuple):
    imports: set[str]
    has_state: bool
    """Whether it may hold more than its code, such as a cache or a file that it loaded."""
    digest: str


class OwnModules:
    """Looks at each module's source once."""

    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}

    def dependencies(self, packages: Iterable[str]) -> dict[str, Any]:
        """The user's own packages among these and their transitive imports, for the report."""
        found: dict[str, Any] = {}
        waiting, seen = set(packages), set[str]()
        while waiting:
            seen.add(package := waiting.pop())
            if package in _HOLD_DATA:
                found[package] = {"files": [], "has_state": True}
            elif files := _files_of(package):
                sources = list(map(self._source, files))
                has_state = any(source.has_state for source in sources)
                hexes = [os.fsencode(file).hex() for file in files]
                found[package] = {"files": hexes, "has_state": has_state}
                waiting |= set[str]().union(*(source.imports for source in sources)) - seen
        return found

    def refresh(self, used: Iterable[str], imports: Iterable[str]) -> list[str]:
        """Unload what a call imports if its source has changed. Returns other changed files."""
        packages = self.dependencies(name.partition(".")[0] for name in imports)
        if self._changed(packages):
            for name in [name for name in sys.modules.copy() if name.partition(".")[0] in packages]:
                if (file := getattr(sys.modules[name], "__file__", None)) in self._sources:
                    del self._sources[file]
                    del sys.modules[name]
            importlib.invalidate_caches()
        return self._changed(self.dependencies(used))

    def _changed(self, packages: dict[str, Any]) -> list[str]:
        files = (os.fsdecode(bytes.fromhex(f)) for each in packages.values() for f in each["files"])
        return [file for file in files if digest_of(file) != self._sources[file].digest]

    def _source(self, file: str) -> _Source:
        if file not in self._sources:
            try:
                with open(file, "rb") as stream, warnings.catch_warnings(action="ignore"):
                    tree = ast.parse(stream.read())
                self._sources[file] = _Source(_imports(tree), _has_state(tree), digest_of(file))
            except (OSError, SyntaxError, ValueError, RecursionError):
                self._sources[file] = _Source(set(), True, digest_of(file))
        return self._sources[file]


def digest_of(file: str) -> str:
    try:
        with open(file, "rb") as stream:
            return hashlib.sha256(stream.read()).hexdigest()
    except OSError:
        return ""


def is_own(package: str) -> bool:
    fields = getattr(sys.modules.get(package), "__dict__", {})
    places = [fields["__file__"]] if fields.get("__file__") else fields.get("__path__", ())
    return any(not is_installed(f"{place}/") for place in places)


def _files_of(package: str) -> list[str]:
    """The files of those of its modules that are loaded. None for an installed package."""
    loaded = sys.modules.copy().items() if is_own(package) else ()
    modules = (module for name, module in loaded if name.partition(".")[0] == package)
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return [os.path.abspath(file) for file in files if isinstance(file, str)]


def _imports(tree: ast.Module) -> set[str]:
    names = set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module or "")
    return {name.partition(".")[0] for name in names}


def _has_state(tree: ast.Module) -> bool:
    nodes = list(ast.walk(tree))
    if any(isinstance(node, ast.Global) for node in nodes):
        return True
    changeable = {
        getattr(node.value, "id", getattr(node.value, "attr", ""))
        for node in nodes
        if isinstance(node, ast.Attribute)
        or (isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load))
    }
    return not all(_is_inert(statement, changeable) for statement in tree.body)


def _is_inert(node: ast.stmt, changeable: set[str]) -> bool:
    """Whether a statement that runs at import only defines code or a constant."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            is_fixed = not any(isinstance(each, _CONTAINERS) or _calls(each) for each in defaults)
            return is_fixed and all(map(_is_harmless, node.decorator_list))
        case ast.ClassDef():
            is_plain = all(map(_is_harmless, node.decorator_list))
            return is_plain and all(_is_inert(each, changeable) for each in node.body)
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__")), orelse=[]):
            return True
        case ast.Assign(value=value) | ast.AnnAssign(value=value) if isinstance(value, _CONTAINERS):
            names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
            return changeable.isdisjoint(names) and not _calls(node)
    return not _calls(node)


def _calls(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) and not _is_harmless(each) for each in ast.walk(node))


def _is_harmless(node: ast.expr) -> bool:
    function = node.func if isinstance(node, ast.Call) else node
    return getattr(function, "id", getattr(function, "attr", "")) in _HARMLESS_CALLS
