"""Static taint analysis of Python code: which private columns each of its lines can print.

It goes by syntax and names alone, and runs nothing. So it sees what ordinary code does by accident,
and no more.
"""

import ast
import re
from collections.abc import Iterable, Sequence

from nbgate.masking.expression_flow import (
    Columns,
    ExpressionTracer,
    Function,
    Scope,
    TooLong,
    merged,
)
from nbgate.masking.flow import PUBLIC, ROWS, TOTAL, Flow, Kind, LineFlow, Template, joined

MAX_CODE = 1_000_000

_MAX_DEPTH = 4


def traced(code: str, scope: Scope, columns: Columns, *, finished: bool) -> dict[int, LineFlow]:
    """What each line can print, and at 0 the last expression. It brings `scope` up to date."""
    tracer, before = _Tracer(scope, columns), dict(scope.flows)
    try:
        if len(code) > MAX_CODE:  # Parsing cannot be interrupted.
            raise TooLong
        body = ast.parse(re.sub(r"(?m)^%matplotlib", "#", code)).body
        tracer.run(body)
    except (SyntaxError, ValueError, RecursionError, MemoryError, TooLong):
        scope.flows = {name: joined(flow, ROWS) for name, flow in before.items()}
        return {}
    if not body:  # An agent's code, which had stopped to call a tool, goes on in such a call.
        return scope.private_lines
    flows = scope.flows if finished else merged(before, scope.flows)
    # A later call may find another value there, as after a rewind. So nothing stays public.
    scope.flows = {name: joined(flow, TOTAL) for name, flow in flows.items()}
    if isinstance(body[-1], ast.Expr):
        scope.flows["_"] = last = tracer.lines[body[-1].lineno].flow
        tracer.lines[0] = LineFlow(last)
    # Any other line can print too, through a function that it calls.
    lines = dict.fromkeys(range(1, code.count("\n") + 2), LineFlow(ROWS)) | tracer.lines
    private = (number for number, line in lines.items() if line.flow.flat.kind > Kind.TOTAL)
    scope.private_lines = {number: lines[number] for number in private}
    return lines


class _Tracer(ExpressionTracer):
    def __init__(self, scope: Scope, columns: Columns) -> None:
        super().__init__(scope, columns)
        self.lines: dict[int, LineFlow] = {}
        self._depth = 0
        self._returned = PUBLIC
        self._old_functions = set(scope.functions.values())
        self._printed: Flow | None = None
        """Set inside a function from an earlier call, whose output counts for the calling line."""

    def run(self, body: Sequence[ast.stmt]) -> None:
        self._spend(len(body))
        for statement in body:
            self._statement(statement)

    def _run_branch(self, body: Sequence[ast.stmt]) -> None:
        before = dict(self._scope.flows)
        self.run(body)
        self._merge(before, self._scope.flows)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self._note_print(node, self._flow(value), self._template(value))
            case ast.Assign(targets, value):
                self._assign(targets, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign([target], value)
            case ast.AugAssign(target, operator, value):
                flow = self._flow(value)
                is_sum = isinstance(operator, ast.Add) and not isinstance(value, ast.List)
                if is_sum and isinstance(target, ast.Name) and flow.kind < Kind.TEXT:
                    flow = flow.to(min(flow.kind, Kind.TOTAL))
                self._bind(target, joined(self._flow(target), flow).computed(Kind.NUMBERS))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._scope.functions[node.name] = node
                self._scope.flows.pop(node.name, None)
            case ast.Return(value):
                self._returned = joined(self._returned, self._flow(value))
            case ast.Import(names):
                self._scope.modules |= {(n.asname or n.name).partition(".")[0] for n in names}
            case ast.ClassDef():
                pass
            case _:
                self._block(node)

    def _block(self, node: ast.stmt) -> None:
        if isinstance(node, ast.For | ast.AsyncFor | ast.While):
            for _ in range(2):  # The second pass sees what the first has set.
                if not isinstance(node, ast.While):
                    self._bind_items(node.target, node.iter)
                self._run_branch(node.body)
            self._run_branch(node.orelse)
        elif isinstance(node, ast.With | ast.AsyncWith):
            for item in node.items:
                self._bind(item.optional_vars, self._flow(item.context_expr))
            self.run(node.body)
        else:
            for part in ast.iter_child_nodes(node):
                if isinstance(part, ast.expr):
                    self._flow(part)
                else:
                    self._run_branch([part] if isinstance(part, ast.stmt) else _body_of(part))

    def _assign(self, targets: Iterable[ast.expr], value: ast.expr) -> None:
        flow = self._flow(value)
        for target in targets:
            if isinstance(target, ast.Name) and isinstance(value, ast.Lambda):
                self._scope.functions[target.id] = value
                self._scope.flows.pop(target.id, None)
            else:
                self._bind(target, flow)

    def _note_print(self, node: ast.stmt | ast.expr, flow: Flow, template: Template = ()) -> None:
        if self._printed is not None:
            self._printed = joined(self._printed, flow)
            return
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
            earlier = self.lines.get(line, LineFlow(flow, template))
            self.lines[line] = LineFlow(
                joined(earlier.flow, flow), _joined_templates(earlier.template, template)
            )

    def _template(self, node: ast.expr) -> Template:
        match node:
            case ast.Call(ast.Name("print"), arguments, []):
                found: list[str | Flow] = [""]
            case _:
                return ()
        for place, argument in enumerate(arguments):
            found[-1] = f"{found[-1]} " if place else ""
            for part in argument.values if isinstance(argument, ast.JoinedStr) else [argument]:
                if isinstance(part, ast.Constant):
                    found[-1] = f"{found[-1]}{part.value!s}"
                else:
                    found += [self._flow(part).flat, ""]
        return tuple(found)

    def _call_own(self, call: ast.expr, function: Function, arguments: list[Flow]) -> Flow:
        if function not in self._old_functions or self._printed is not None:
            return self._inlined(function, arguments)
        self._printed = PUBLIC
        flow = self._inlined(function, arguments)
        printed, self._printed = self._printed, None
        self._note_print(call, printed)
        return flow

    def _inlined(self, function: Function, arguments: list[Flow]) -> Flow:
        """Any parameter is taken to get any of the arguments, unless there is only one."""
        given = joined(*arguments) if arguments else ROWS
        if self._depth >= _MAX_DEPTH:
            return joined(given, ROWS)
        names = [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]
        before, outer = dict(self._scope.flows), self._returned
        self._scope.flows |= dict.fromkeys(names, given if len(names) == 1 else joined(given, ROWS))
        self._depth, self._returned = self._depth + 1, PUBLIC
        if isinstance(function, ast.Lambda):
            self._returned = self._flow(function.body)
        else:
            self.run(function.body)
        flow, self._returned, self._depth = self._returned, outer, self._depth - 1
        after = {name: each for name, each in self._scope.flows.items() if name not in names}
        self._merge(before, after)
        is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in ast.walk(function))
        return joined(flow, given, ROWS) if is_generator else flow


def _joined_templates(first: Template, second: Template) -> Template:
    if first[::2] != second[::2]:
        return ()
    pairs = zip(first, second, strict=True)
    return tuple(a if isinstance(a, str) or isinstance(b, str) else joined(a, b) for a, b in pairs)


def _body_of(node: ast.AST) -> list[ast.stmt]:
    return node.body if isinstance(node, ast.ExceptHandler | ast.match_case) else []
