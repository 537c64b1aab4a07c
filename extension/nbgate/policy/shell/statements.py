"""Walk a script's statements, and check that the parse tree accounts for every byte."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from nbgate.policy.shell.folders import Flow, Folders, either
from nbgate.policy.shell.hazards import assignment_hazard, condition_hazard
from nbgate.policy.shell.heredocs import Heredoc
from nbgate.policy.shell.reader import CommandReader
from nbgate.policy.shell.simple import SimpleCommand
from nbgate.policy.shell.syntax import ParseBudget, parse
from nbgate.policy.shell.words import MISREAD, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

# tree-sitter attaches a redirect, and the arguments after it, to a whole list. So these nodes are
# flattened, and regrouped by their operators.
_CHAINS = {"list", "pipeline", "redirected_statement", "negated_command"}
_BETWEEN_COMMANDS = {"|", "|&", "!", "comment"}
_LOOPS = {"for_statement", "c_style_for_statement", "while_statement"}
_COMPOUNDS = _LOOPS | {
    *("compound_statement", "subshell", "function_definition", "do_group", "ERROR"),
    *("if_statement", "elif_clause", "else_clause", "case_statement", "case_item"),
}
_SIMPLE = {
    *("command", "declaration_command", "unset_command", "test_command"),
    *("variable_assignment", "variable_assignments", "file_redirect"),
}
_STATEMENTS = _CHAINS | _COMPOUNDS | _SIMPLE
_GAP = re.compile(rb"(?:[ \t\n]|\\\n)*")
_GAP_IN_LINE = re.compile(rb"(?:[ \t]|\\\n)*")
_COMMAND_END = re.compile(rb"(?:[ \t]|\\\n)*(?:[\n;|)]|&(?!>|\\\n)|\Z)|(?:\\\n)*[ \t][ \t]*#")
_OPERATOR_LETTERS = b";&|()<>"


class Collector(Protocol):
    """Receives the commands that the walk finds, and a `doubt` for whatever it cannot analyse."""

    budget: ParseBudget
    moves: int
    """How many commands so far may have changed the current folder."""

    def doubt(self, note: str) -> None: ...

    def command(self, command: SimpleCommand, here: Folders) -> Flow: ...


def walk(script: str, here: Folders, collector: Collector) -> Flow:
    source = script.encode(errors="replace")
    with collector.budget.deeper():
        root = parse(source, collector.budget)
        if root.has_error:
            collector.doubt("it has a syntax error, or syntax that the parser does not know")
        walker = _Walker(source, root, collector, 0, here)
        flow = walker.block([root] if root.is_error else root.children, here)
        walker.finish(len(source))
    return flow


def _flatten(statement: "Node") -> Iterator["Node"]:
    stack = [statement]
    while stack:
        node = stack.pop()
        if node.type in _CHAINS:
            stack += reversed(node.children)
        else:
            yield node


class _Walker:
    def __init__(
        self, source: bytes, root: "Node", collector: Collector, position: int, here: Folders
    ) -> None:
        self._source = source
        self._root = root
        self._collector = collector
        self._position = position
        self._here = here
        self._heredocs: list[Heredoc] = []

    def doubt(self, note: str) -> None:
        self._collector.doubt(note)

    def assigned(self, name: str) -> None:
        if note := assignment_hazard(name):
            self.doubt(note)

    def backticks(self, script: str) -> None:
        walk(script, self._here, self._collector)

    def substitution(self, start: int, limit: int) -> int | None:
        node = self._root.named_descendant_for_byte_range(start, start + 2)
        if self._heredocs and start > self._heredocs[-1].newline:
            return self._substitution_in_heredoc(start, limit)
        if node is None or not node.children:
            return None
        if self._source.startswith(b"$((", start):
            if node.children[0].end_byte not in (start + 2, start + 3):
                return None
            with self._collector.budget.deeper():
                self._reader(start + 1, node.end_byte, self._here).arithmetic()
            return node.end_byte
        if not node.type.endswith("_substitution") or node.children[0].end_byte != start + 2:
            return None
        inner = _Walker(self._source, self._root, self._collector, start + 2, self._here)
        with self._collector.budget.deeper():
            inner.block(node.children[1:], self._here)
        inner.finish(node.end_byte)
        return node.end_byte

    def _substitution_in_heredoc(self, start: int, limit: int) -> int | None:
        """Heredocs are not in the parse tree, so try each `)` until the substitution parses."""
        end = start
        while end := self._source.find(b")", end, limit) + 1:
            source = b": " + self._source[start:end]
            root = parse(source, self._collector.budget)
            if not root.has_error:
                inner = _Walker(source, root, self._collector, 0, self._here)
                return end if inner.substitution(2, len(source)) == len(source) else None
        return None

    def block(self, nodes: Sequence["Node"], here: Folders, *, branches: bool = False) -> Flow:
        """Walk statements in order. With `branches`, any of them may be skipped."""
        flow = Flow.at(here)
        for index, node in enumerate(nodes):
            if node.type not in _STATEMENTS:
                self._token(node, flow.anyhow)
                continue
            before = flow.anyhow
            flow = self._chain(node, before)
            in_background = index + 1 < len(nodes) and nodes[index + 1].type == "&"
            if in_background:
                flow = Flow.at(before)
            elif branches:
                flow = Flow.at(either(before, flow.anyhow))
        return flow

    def finish(self, end: int) -> None:
        self._advance(end, end)
        if self._heredocs:
            self.doubt(MISREAD)

    def _advance(self, start: int, end: int) -> None:
        """Consume `source[start:end]`. Anything but blanks before it means a misparse."""
        if self._heredocs and start > self._heredocs[0].newline:
            self._pass_heredocs()
        last, self._position = self._position, end
        if start < last or not _GAP.fullmatch(self._source, last, start):
            self.doubt(MISREAD)
        elif last and start < end and not self._source[last:start].replace(b"\\\n", b""):
            joined = self._source[last - 1 : last] + self._source[start : start + 1]
            if not any(letter in _OPERATOR_LETTERS for letter in joined):
                self.doubt(MISREAD)

    def _reader(self, start: int, end: int, here: Folders) -> CommandReader:
        self._here = here
        return CommandReader(self._source, start, end, self, self._collector.budget)

    def _token(self, node: "Node", here: Folders) -> None:
        """Consume a keyword, an operator, a comment, or a word of `for` or `case`."""
        self._advance(node.start_byte, node.end_byte)
        if node.type == "variable_name":
            self.assigned(text_of(self._source[node.start_byte : node.end_byte]))
        elif node.is_named and node.type != "comment":
            reader = self._reader(node.start_byte, node.end_byte, here)
            if reader.peek() == b"#" or not reader.word() or reader.peek():
                self.doubt(MISREAD)

    def _pass_heredocs(self) -> None:
        newline = self._heredocs[0].newline
        if self._position > newline or not _GAP_IN_LINE.fullmatch(
            self._source, self._position, newline
        ):
            self.doubt(MISREAD)
        self._position = self._heredocs[-1].end
        self._heredocs.clear()

    def _chain(self, statement: "Node", here: Folders) -> Flow:
        """Walk pipelines joined by `&&` and `||`."""
        flow, join = Flow(here, frozenset()), "&&"
        row: list[Node] = []
        for node in (*_flatten(statement), None):
            if node is not None and node.type not in ("&&", "||"):
                row.append(node)
                continue
            last = self._pipeline(row, flow.ok if join == "&&" else flow.failed)
            if join == "&&":
                flow = Flow(last.ok, either(flow.failed, last.failed))
            else:
                flow = Flow(either(flow.ok, last.ok), last.failed)
            if node is not None:
                self._token(node, here)
                join, row = node.type, []
        return flow

    def _pipeline(self, row: list["Node"], here: Folders) -> Flow:
        flow = Flow.at(here)
        unit: list[Node] = []
        for node in (*row, None):
            if node is not None and node.type not in _BETWEEN_COMMANDS:
                unit.append(node)
                continue
            if unit:
                flow, unit = self._unit(unit, here), []
            if node is not None:
                self._token(node, here)
        if any(node.type in ("|", "|&") for node in row):
            return Flow.at(here)
        return Flow.at(flow.anyhow) if any(node.type == "!" for node in row) else flow

    def _unit(self, nodes: list["Node"], here: Folders) -> Flow:
        """Walk one command with its redirects."""
        self._collector.budget.check()
        first = nodes[0]
        opener = first.children[0].type if first.child_count else ""
        if first.type not in _COMPOUNDS and opener != "[[":
            return self._collector.command(self._simple(nodes, here), here)
        with self._collector.budget.deeper():
            flow = self._compound(first, opener, here)
        if len(nodes) == 1:
            return flow
        redirects = self._simple(nodes[1:], here)
        if redirects.words:
            self.doubt(MISREAD)
        self._collector.command(redirects, here)
        return Flow(flow.ok, either(here, flow.failed))

    def _simple(self, nodes: list["Node"], here: Folders) -> SimpleCommand:
        start, end = nodes[0].start_byte, nodes[-1].end_byte
        self._advance(start, end)
        if not _COMMAND_END.match(self._source, end):
            self.doubt(MISREAD)
        return self._reader(start, end, here).command(self._heredocs)

    def _compound(self, node: "Node", opener: str, here: Folders) -> Flow:
        if opener in ("[[", "(("):
            self._expression(node, opener, here)
            return Flow.at(here)
        if node.type == "function_definition":
            self.doubt("it defines a function, which can change what a word runs")
            self.block(node.children, None)
            return Flow.at(None)
        if node.type in _LOOPS:
            return self._loop(node, here)
        in_order = node.type in ("compound_statement", "subshell", "do_group")
        flow = self.block(node.children, here, branches=not in_order)
        return Flow.at(here) if node.type == "subshell" else flow

    def _loop(self, node: "Node", here: Folders) -> Flow:
        children = node.children
        if node.type == "c_style_for_statement":
            head = (node.start_byte, children[-2].end_byte)
            self._advance(*head)
            self._reader(*head, here).arithmetic()
            children = children[-1:]
        state, moves = (self._position, list(self._heredocs)), self._collector.moves
        self.block(children, here, branches=True)
        if self._collector.moves == moves:
            return Flow.at(here)
        if here is not None:
            # The next iteration starts in whichever directory this one ended in.
            self._position, self._heredocs = state
            self.block(children, None, branches=True)
        return Flow.at(None)

    def _expression(self, node: "Node", opener: str, here: Folders) -> None:
        self._advance(node.start_byte, node.end_byte)
        reader = self._reader(node.start_byte + 2, node.end_byte - 2, here)
        if opener == "((":
            reader.arithmetic()
        elif reader.peek() not in b" \t\n" or self._source[node.end_byte - 3] not in b" \t\n":
            self.doubt(MISREAD)
        elif note := condition_hazard(reader.condition()):
            self.doubt(note)
