"""Find which global variables a piece of code can read and write, without running it."""

import ast
import dis
import re
import types
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from .cells import parse

ANY = "*"
"""Stands for every variable, where code can reach one without naming it."""
MODULE = "import "
"""Before the name of a top-level package, this stands for the package itself."""

_DYNAMIC_NAMES = frozenset({"eval", "exec", "globals", "locals", "vars"})
_DYNAMIC_ATTRIBUTES = frozenset({"__globals__", "f_globals", "f_locals", "modules"})
# These look up the caller's variables by the words of a string, as in `duckdb.sql("from df")`.
_EVALUATORS = frozenset({"eval", "evaluate", "execute", "query", "sql", "sqldf"})
_WORD = re.compile(r"[^\W\d]\w*")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@lru_cache(maxsize=4096)
def globals_of(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that compiled code reads, and those that it declares `global` and writes."""
    reads, writes = set[str](), set[str]()
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            reads.add(ANY if step.argval in _DYNAMIC_NAMES else step.argval)
        elif step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            writes.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            reads.add(module_name(step.argval))
    if not _DYNAMIC_ATTRIBUTES.isdisjoint(code.co_names) or "__main__" in code.co_names:
        reads.add(ANY)
    evaluates = not _EVALUATORS.isdisjoint(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = globals_of(constant)
            reads |= inner[0]
            writes |= inner[1]
        elif isinstance(constant, str):
            reads.update(_named_in(constant, evaluates))
    return frozenset(reads), frozenset(writes)


def module_name(module: object) -> str:
    return MODULE + str(module).partition(".")[0]


def _named_in(text: str, evaluates: bool) -> list[str]:
    """The variables that a query, or a formula such as `y ~ x`, may name."""
    return _WORD.findall(text) if evaluates or "~" in text else []


class StepNames(ast.NodeVisitor):
    """Follows one call's code in order, so that a variable it sets first is not counted as read."""

    def __init__(self, code: str, inputs: Iterable[str] = ()) -> None:
        self.bound = set(inputs)
        """Those that are certainly set by this point, and in the end by a run that succeeds."""
        self.reads: dict[str, frozenset[str]] = {}
        """Each name whose earlier value may be read, with what is certainly set by then."""
        self.writes = Counter(self.bound)
        self.read_later: set[str] = set()
        """The globals that the functions and classes which it defines read when they are called."""
        self.imports: set[str] = set()
        self._definitions: dict[str, tuple[str, str]] = {}
        self._deferred: dict[str, tuple[frozenset[str], frozenset[str]]] = {}
        self._evaluates = False
        with warnings.catch_warnings(action="ignore"):  # They are given when the code runs.
            try:
                tree = parse(code, "<call>")
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                return  # None of it runs.
            try:
                self._follow(tree, code)
            except (SyntaxError, RecursionError):
                self.reads[ANY] = frozenset()

    def _follow(self, tree: ast.Module, code: str) -> None:
        self._evaluates = any(word in code for word in _EVALUATORS) and any(
            getattr(node, "attr", getattr(node, "id", "")) in _EVALUATORS for node in ast.walk(tree)
        )
        for statement in tree.body:
            self.visit(statement)
            self._note_definition(statement)

    def definitions(self) -> dict[str, tuple[str, str]]:
        """The names that an import, a plain `def` or a constant sets, and nothing else does.

        Each has a digest of its statement, and the module that it imports, if any.
        """
        return {name: how for name, how in self._definitions.items() if self.writes[name] == 1}

    def read(self, name: str) -> None:
        if name in self._deferred:
            body = self._deferred.pop(name)
            self._run(*body)
            self._deferred[name] = body
        if name not in self.bound:
            known = self.reads.get(name)
            self.reads[name] = frozenset(self.bound) if known is None else known & self.bound

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self.read(ANY if node.id in _DYNAMIC_NAMES else node.id)
        else:
            self._write(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if node.attr in _DYNAMIC_ATTRIBUTES:
            self.read(ANY)
        self.visit(node.value)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self._run(_named_in(node.value, self._evaluates), ())

    def visit_Assign(self, node: ast.Assign) -> None:
        self._each([node.value, *node.targets])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._each([node.value, node.target])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self.read(node.target.id)
        self._each([node.value, node.target])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit(node.value)
        self.writes[node.target.id] += 1

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._import(alias.name)
            self._write(alias.asname or alias.name.partition(".")[0])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        self._import(node.module or "")
        for alias in node.names:
            if alias.name != "*":
                self._write(alias.asname or alias.name)

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        self.bound = self._branch(node.body) & self._branch(node.orelse)

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self.visit(node.iter)
        self._branch([node.target, *node.body])
        self._branch(node.orelse)

    def visit_While(self, node: ast.While) -> None:
        self.visit(node.test)
        self._branch(node.body)
        self._branch(node.orelse)

    def visit_With(self, node: ast.With | ast.AsyncWith) -> None:
        self._each(node.items)
        after = self._branch(node.body)
        if not any("suppress" in ast.dump(item) for item in node.items):
            self.bound = after

    def visit_Try(self, node: ast.Try | ast.TryStar) -> None:
        after = self._branch([*node.body, *node.orelse])
        for handler in node.handlers:
            after &= self._branch([handler])
        self.bound = after | self._branch(node.finalbody)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        if node.name:
            self._write(node.name)
        self.generic_visit(node)

    def visit_match_case(self, node: ast.match_case) -> None:
        before = set(self.bound)
        for part in ast.walk(node.pattern):
            if name := getattr(part, "name", None) or getattr(part, "rest", None):
                self._write(name)
        self.generic_visit(node)
        self.bound = before

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        """Its body counts where its name is next read, or at once if a decorator gets it."""
        self._each([*node.args.defaults, *filter(None, node.args.kw_defaults)])
        body = _compiled(node)
        self.read_later |= body[0]
        self._write(node.name)
        if node.decorator_list:
            self._run(*body)
        self._deferred[node.name] = body

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._write(node.name)
        self._deferred[node.name] = body = _compiled(node)
        self.read_later |= body[0]
        self.bound.discard(node.name)
        self._each([*node.decorator_list, *node.bases, *node.keywords])
        for statement in node.body:
            if not isinstance(statement, _FUNCTIONS) or statement.decorator_list:
                self._run(*_compiled(statement))
        self.bound.add(node.name)

    def visit_Lambda(self, node: ast.expr) -> None:
        body = _compiled(ast.copy_location(ast.Expr(node), node))
        if isinstance(node, ast.Lambda | ast.GeneratorExp):
            self.read_later |= body[0]
        self._run(*body)

    visit_AsyncFor, visit_AsyncWith, visit_TryStar = visit_For, visit_With, visit_Try
    visit_AsyncFunctionDef = visit_FunctionDef
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_Lambda

    def _each(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.visit(node)

    def _branch(self, nodes: Iterable[ast.AST]) -> set[str]:
        """Follow code that may not run. Returns what is set if it does."""
        before, self.bound = self.bound, set(self.bound)
        self._each(nodes)
        after, self.bound = self.bound, before
        return after

    def _run(self, reads: Iterable[str], writes: Iterable[str]) -> None:
        for name in reads:
            self.read(name)
        self.writes.update(writes)

    def _write(self, name: str) -> None:
        self.bound.add(name)
        self.writes[name] += 1

    def _import(self, module: str) -> None:
        self.imports.add(module)
        self.read(ANY if module == "__main__" else module_name(module))

    def _note_definition(self, node: ast.stmt) -> None:
        modules: dict[str, str] = {}
        if isinstance(node, ast.Import):
            modules = {a.asname or a.name.partition(".")[0]: a.name for a in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules = {alias.asname or alias.name: node.module or "" for alias in node.names}
        elif isinstance(node, _FUNCTIONS) and not node.decorator_list:
            if all(map(_is_constant, (*node.args.defaults, *filter(None, node.args.kw_defaults)))):
                modules = {node.name: ""}
        elif isinstance(node, ast.Assign) and _is_constant(node.value):
            modules = {target.id: "" for target in node.targets if isinstance(target, ast.Name)}
        for name, module in modules.items():
            self._definitions[name] = f"{zlib.crc32(ascii(ast.dump(node)).encode()):x}", module


def _compiled(node: ast.stmt) -> tuple[frozenset[str], frozenset[str]]:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return globals_of(compile(ast.Module([node], []), "<call>", "exec", flags, True))


def _is_constant(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_constant, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)
