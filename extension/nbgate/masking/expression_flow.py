"""Work out what a Python expression has to do with the private columns, by its syntax alone."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from nbgate.masking import operations
from nbgate.masking.flow import PUBLIC, ROWS, TOTAL, Flow, Kind, LineFlow, joined

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_MAX_STEPS = 200_000
_NAMES_PER_STEP = 50
_MUTATORS = ("append", "extend", "add", "insert", "update", "setdefault", "appendleft", "write")
_COLUMN_NAMERS = ("assign", "with_columns", "select")


@dataclass
class Scope:
    """What earlier calls have left in one caller's namespace."""

    flows: dict[str, Flow] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)
    private_lines: dict[int, LineFlow] = field(default_factory=dict)
    """The lines of the latest code that can print private values."""


@dataclass(frozen=True)
class Columns:
    """What is known of the names that the code may use for columns and files."""

    is_private: Callable[[str], bool]
    public: frozenset[str]
    computed: dict[str, Flow]
    """Columns that code has made from private ones, in lower case. Tracing adds to it."""
    is_public_file: Callable[[str], bool]

    def flow(self, name: str) -> Flow | None:
        if computed := self.computed.get(name.lower()):
            return computed
        if self.is_private(name):
            return Flow(Kind.VALUES, name)
        return PUBLIC if name.lower() in self.public else None


class TooLong(Exception):
    """The code would take too long to follow."""


def merged(first: dict[str, Flow], second: dict[str, Flow]) -> dict[str, Flow]:
    return first | {name: joined(flow, first.get(name, flow)) for name, flow in second.items()}


def _strings(node: ast.expr | None) -> list[str] | None:
    """The names in `"a"` or `["a", "b"]`. None for anything else."""
    items = node.elts if isinstance(node, ast.List) else [node]
    names = [n.value for n in items if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    return names if names and len(names) == len(items) else None


def _selector(node: ast.Subscript) -> ast.expr:
    """What picks the columns in `df["a"]` and `df.loc[rows, "a"]`."""
    key = node.slice
    return key.elts[-1] if isinstance(key, ast.Tuple) and key.elts else key


class ExpressionTracer(ABC):
    """Gives the flow of an expression, and keeps those of the variables that are set."""

    def __init__(self, scope: Scope, columns: Columns) -> None:
        self._scope, self._columns = scope, columns
        self._steps = 0

    @abstractmethod
    def _call_own(self, call: ast.expr, function: Function, arguments: list[Flow]) -> Flow:
        """The flow of a call to a function that the code itself has defined."""

    def _bind(self, target: ast.expr | None, flow: Flow) -> None:
        match target:
            case ast.Name(name):
                self._scope.flows[name] = flow
                self._scope.modules.discard(name)
                self._scope.functions.pop(name, None)
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._bind(part, flow)
            case ast.Starred(part):
                self._bind(part, flow)
            case ast.Subscript(owner) if names := _strings(_selector(target)):
                self._name_columns(names, flow)
                self._add_to(owner, flow.to(min(flow.kind, Kind.ROWS)))
            case ast.Subscript(owner, key):
                keys = self._flow(key).flat
                self._add_to(owner, flow._replace(key=keys if keys.kind >= Kind.ROWS else None))
            case ast.Attribute(owner, name):
                if self._columns.flow(name):  # pandas sets only a column that exists in this way.
                    self._name_columns([name], flow)
                self._add_to(owner, flow.to(min(flow.kind, Kind.ROWS)))

    def _bind_items(self, target: ast.expr, items: ast.expr) -> None:
        """For `for target in items`."""
        match target, items:
            case ast.Tuple([number, item]), ast.Call(ast.Name("enumerate"), [inner, *_]):
                self._bind(number, PUBLIC)
                self._bind_items(item, inner)
            case ast.Tuple(parts), ast.Call(ast.Name("zip"), each) if len(parts) == len(each):
                for part, inner in zip(parts, each, strict=True):
                    self._bind_items(part, inner)
            case ast.Tuple([key, item]), _ if (flow := self._flow(items)).key:
                self._bind(key, flow.key or ROWS)
                self._bind(item, flow._replace(key=None))
            case _:
                self._bind(target, self._flow(items).flat)

    def _add_to(self, owner: ast.expr, flow: Flow) -> None:
        """For a change to part of a variable."""
        while isinstance(owner, ast.Attribute | ast.Subscript):
            owner = owner.value
        if isinstance(owner, ast.Name):
            self._scope.flows[owner.id] = joined(self._flow(owner), flow)

    def _name_columns(self, names: Iterable[str], flow: Flow) -> None:
        computed = self._columns.computed
        for name in map(str.lower, names):
            if flow.kind >= Kind.VALUES and name:
                computed[name] = joined(computed.get(name, PUBLIC), flow._replace(key=None))
            elif flow.kind >= Kind.SUMMARY and name in self._columns.public:
                computed.setdefault(name, ROWS)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise TooLong

    def _merge(self, before: dict[str, Flow], after: dict[str, Flow]) -> None:
        """After code that may or may not have run. Only the names that it set can differ."""
        self._spend(1 + len(after) // _NAMES_PER_STEP)
        changed = {name: flow for name, flow in after.items() if before.get(name) is not flow}
        self._scope.flows = merged(before, changed)

    def _flow(self, node: ast.expr | None) -> Flow:
        self._spend(1)
        match node:
            case None | ast.Constant():
                return PUBLIC
            case ast.Name(name):
                return self._scope.flows.get(name, ROWS)
            case ast.Attribute(owner, name):
                return self._attribute(self._flow(owner), name)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
        return self._combined(node)

    def _combined(self, node: ast.expr) -> Flow:
        match node:
            case ast.Compare():
                return PUBLIC._replace(key=self._parts(node).key)
            case ast.BinOp():
                return self._parts(node).computed(Kind.NUMBERS)
            case ast.FormattedValue(value, _, ast.JoinedStr(spec)):
                return _formatted(self._flow(value), "".join(map(ast.unparse, spec)))
            case ast.IfExp(_, first, second):
                return joined(self._flow(first), self._flow(second))
            case ast.NamedExpr(target, value):
                self._bind(target, flow := self._flow(value))
                return flow
            case ast.Lambda():
                return self._call_own(node, node, [])
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.List() | ast.Dict() | ast.Set():
                # It may be filled under another name.
                return joined(self._parts(node), TOTAL)
        return self._parts(node)

    def _parts(self, node: ast.expr) -> Flow:
        parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        return joined(*map(self._flow, parts))

    def _attribute(self, owner: Flow, name: str) -> Flow:
        if name in operations.DESCRIBES:
            return PUBLIC
        if name == "columns":
            return TOTAL
        if name == "index":
            return owner.key or owner.to(Kind.ROWS)
        if name in operations.PARTS_OF_DATES and owner.kind >= Kind.VALUES:
            return owner.computed(Kind.NUMBERS)
        return owner if name in operations.ACCESSORS else self._selected(owner, [name])

    def _selected(self, owner: Flow, names: Sequence[str]) -> Flow:
        if owner.kind is not Kind.ROWS:
            return owner
        flows = [self._columns.flow(name) or ROWS for name in names]
        flow = joined(*flows)
        is_frame = len(flows) > 1 and flow.kind > Kind.ROWS
        return (ROWS if is_frame else flow)._replace(key=owner.key)

    def _subscript(self, node: ast.Subscript) -> Flow:
        owner = self._flow(node.value)
        if names := _strings(_selector(node)):
            return self._selected(owner, names)
        is_of_text = isinstance(node.value, ast.Attribute) and node.value.attr == "str"
        # `name[0]` cuts a string, unlike `df.name[0]`, which picks a row.
        is_item = owner.kind is Kind.VALUES and self._is_item(node.value)
        # `row.name[:3]` looks like `df.name[:3]`, so any slice but one of rows may cut a string.
        is_of_rows = getattr(node.value, "attr", "") in operations.ACCESSORS
        may_cut = owner.kind is Kind.VALUES and isinstance(node.slice, ast.Slice) and not is_of_rows
        return owner.computed(Kind.TEXT) if is_of_text or is_item or may_cut else owner

    def _is_item(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Subscript):
            return isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, int)
        return isinstance(node, ast.Name)

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
    ) -> Flow:
        before = dict(self._scope.flows)
        for each in node.generators:
            self._bind_items(each.target, each.iter)
        if isinstance(node, ast.DictComp):
            keys = self._flow(node.key).flat
            flow = self._flow(node.value)._replace(key=keys if keys.kind >= Kind.ROWS else None)
        else:
            flow = self._flow(node.elt)
        self._merge(before, self._scope.flows)
        return flow

    def _call(self, node: ast.Call) -> Flow:
        function, values = node.func, [*node.args, *(each.value for each in node.keywords)]
        name = getattr(function, "attr", None) or getattr(function, "id", "")
        if isinstance(function, ast.Attribute) and not self._is_module(function.value):
            return self._method(node, function.value, name, values)
        arguments = [self._flow(value) for value in values]
        if own := self._scope.functions.get(name):
            return self._call_own(node, own, arguments)
        first = _strings(node.args[0]) if node.args else None
        if first and name == "col":
            return self._selected(ROWS, first)
        if first and name.startswith("read_") and all(map(self._columns.is_public_file, first)):
            return PUBLIC
        if name == "cut" and not any(isinstance(each, ast.Constant) for each in values[1:2]):
            return PUBLIC  # Bins that the code chose reveal no more than a comparison does.
        if name == "DataFrame" and node.args and isinstance(table := node.args[0], ast.Dict):
            for key, value in zip(table.keys, table.values, strict=True):
                self._name_columns(_strings(key) or (), self._flow(value))
        return self._with_index(node, operations.of_function(name, arguments))

    def _is_module(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and (
            node.id in self._scope.modules or node.id in ("datetime", "date")
        )

    def _method(self, node: ast.Call, of: ast.expr, name: str, values: list[ast.expr]) -> Flow:
        owner, first = self._flow(of), values[0] if values else None
        if name in operations.MAPS and (function := self._function(first)):
            made = self._call_own(node, function, [owner._replace(key=None)])
            return made._replace(key=owner.key)
        arguments = [self._flow(value) for value in values]
        if name in operations.GROUPS and first is not None:
            return self._indexed(owner, first)
        if name in ("agg", "aggregate"):
            constants = (each for each in ast.walk(node) if isinstance(each, ast.Constant))
            asked = {str(each.value) for each in constants}
            used = (self._columns.computed.get(each.lower(), PUBLIC) for each in asked)
            owner = joined(owner, *used) if asked & operations.EXTREMES else owner
        if name in ("get", "get_column") and (names := _strings(first)):
            return self._selected(owner, names)
        self._note_new_names(node, name, owner, arguments)
        if name in _COLUMN_NAMERS:
            return joined(owner, *arguments).to(Kind.ROWS)
        if name in _MUTATORS:
            self._add_to(of, joined(*arguments))
        if owner.kind is Kind.ROWS and name != "write":
            # A frame that is filtered by a column, or a model that is fitted to it, is not it.
            arguments = [each.to(min(each.kind, Kind.ROWS)) for each in arguments]
        return self._with_index(node, operations.of_method(name, owner, arguments))

    def _note_new_names(
        self, call: ast.Call, method: str, owner: Flow, arguments: list[Flow]
    ) -> None:
        first = next(iter((*call.args, *(each.value for each in call.keywords))), None)
        if method in ("alias", "rename", "to_frame") and (names := _strings(first)):
            self._name_columns(names, owner)
        elif method == "rename" and isinstance(first, ast.Dict):
            for old, new in zip(first.keys, first.values, strict=True):
                self._name_columns(_strings(new) or (), self._selected(ROWS, _strings(old) or [""]))
        elif method in _COLUMN_NAMERS:
            for keyword, flow in zip(call.keywords, arguments[len(call.args) :], strict=True):
                self._name_columns([keyword.arg or ""], flow)

    def _with_index(self, call: ast.Call, flow: Flow) -> Flow:
        given = (each.value for each in call.keywords if each.arg in ("index", "index_col"))
        index = next((each for each in given if _strings(each)), None)
        return self._indexed(flow, index) if index else flow

    def _indexed(self, frame: Flow, by: ast.expr) -> Flow:
        if isinstance(by, ast.List):
            key = joined(*(self._indexed(frame, each).key or PUBLIC for each in by.elts))
        elif names := _strings(by):
            key = PUBLIC if frame.kind is Kind.PUBLIC else self._columns.flow(names[0]) or ROWS
        else:  # A variable may hold the name of any column.
            key = joined(self._flow(by).flat, ROWS if isinstance(by, ast.Name) else PUBLIC)
        return frame._replace(key=key)

    def _function(self, node: ast.expr | None) -> Function | None:
        if isinstance(node, ast.Name):
            return self._scope.functions.get(node.id)
        return node if isinstance(node, ast.Lambda) else None


def _formatted(flow: Flow, spec: str) -> Flow:
    """A date's format or a precision changes a value, and padding does not."""
    if "%" in spec.rstrip("%'"):
        return flow.computed(Kind.TEXT)
    if "." not in spec:
        return flow
    # With no type of number after it, a precision cuts a string.
    return flow.computed(Kind.NUMBERS if spec.rstrip("'")[-1] in "eEfFgGn%" else Kind.TEXT)
