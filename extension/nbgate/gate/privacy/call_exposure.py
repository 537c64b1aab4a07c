"""Track which private data one call has read or changed, and keep its values indexed."""

import mmap
import os
import threading
from collections.abc import Callable, Iterable, Mapping

from nbgate.changes.folder_moves import paths_in
from nbgate.changes.reads.recorder import ReadRecorder
from nbgate.core.call import Handover
from nbgate.core.cancellation import Cancellation
from nbgate.core.protocol import Briefed
from nbgate.core.reads import ReadKind
from nbgate.core.tool import ToolSource
from nbgate.gate.privacy.indexer import FileState, PrivateFile
from nbgate.gate.privacy.lineage import FRAME, SOURCE, Exposure, NamedFiles
from nbgate.gate.privacy.private_data import PrivateData
from nbgate.masking.computed import operands
from nbgate.masking.flow import Flow, Kind
from nbgate.policy.private import PrivateRule
from nbgate.tables.formats import format_by_name
from nbgate.tools.base import PlanContext
from nbgate.values import transfer

_HISTORY = "git's copy of a file"
_UNTRACED = (ToolSource.FUNCTION, ToolSource.MCP)


class CallExposure:
    """It starts to index the private files at once, so that the tool can run meanwhile."""

    def __init__(
        self,
        data: PrivateData,
        context: PlanContext,
        reads: Callable[[], ReadRecorder],
        until: Cancellation,
    ) -> None:
        """`reads` gives those of the call's latest attempt."""
        self._data, self._reads, self._until = data, reads, until
        self.context = context
        """That in which the call was last planned."""
        self._files = data.files(context.policy, context.view)
        self._indexing = threading.Thread(
            target=self.update_index, name="nbgate-index", daemon=True
        )
        self._indexing.start()

    def note_source(self, source: str) -> None:
        """Record that the call has queried this database."""
        if any(source in rule.sources for rule in self._data.rules):
            self._reads().outside(SOURCE + source)

    def rules_of(self, path: str) -> frozenset[PrivateRule]:
        """The rules that name a file, or one that it was made from."""
        return self._data.lineage.rules_of(path, self._named)

    def files_that_ask(self) -> list[str]:
        """The files whose rules let only a person pass their data on to a model."""
        self._data.lineage.catch_up(self._named)
        marked = (*self._files.items(), *self._data.lineage.derived.items())
        paths = [path for path, rules in marked if any(rule.asks for rule in rules)]
        return [*paths, f"{self.context.policy.root}/.git/objects"] if self._committed() else paths

    def wait(self) -> None:
        """Wait until the values are known. Call it before the files can change."""
        self._indexing.join()

    def note_inputs(self) -> None:
        """A frame from the kernel has no read set, so it is known by the names of its columns."""
        handover = self.context.handover
        if not handover.inputs:
            return
        self.wait()
        self._data.exposed_callers.add(self.context.call.caller.id)
        if isinstance(handover, Briefed):
            handover = Handover(inputs_file=handover.brief_file)
        # A rule with no columns covers any value, which the empty name stands for.
        names = {"", *(column.name for column in self._data.indexer.index.columns)}
        with transfer.inputs(handover) as file:
            if file is not None and os.fstat(file).st_size:
                with mmap.mmap(file, 0, access=mmap.ACCESS_COPY) as values:
                    for name in names:
                        if values.find(name.encode(errors="replace")) >= 0:
                            self._reads().outside(FRAME + name)

    def rules(self) -> Exposure:
        """The rules whose data the call has read."""
        exposure = self._data.lineage.exposure(self._reads().all(), self._named)
        if any("/.git/objects/" in path for path in self._contents()):
            exposure = dict.fromkeys(self._committed(), _HISTORY) | exposure
        if exposure and self.context.spec.traits.keeps_variables:
            self._data.exposed_callers.add(self.context.call.caller.id)
        return exposure

    def may_be_private(self) -> bool:
        """Whether private data was within the call's reach, in any way."""
        context = self.context
        has_variables = context.spec.traits.keeps_variables
        return bool(
            self.rules()
            or self.may_hold_copy()
            or (has_variables and context.call.caller.id in self._data.exposed_callers)
            or any(self.rules_of(path) for path in self.changed_paths())
        )

    def may_hold_copy(self) -> bool:
        """Whether the call took in something that has no read set, such as a cell's output."""
        context = self.context
        copies = (path.endswith(".ipynb") or "/.git/objects/" in path for path in self._contents())
        return context.spec.source in _UNTRACED or bool(context.handover.inputs) or any(copies)

    def read_copy(self) -> bool:
        """Whether it read data in which a private column may have another name or shape."""
        derived, trees = self._data.lineage.derived, self._trees()
        return (
            self.may_hold_copy()
            or any(self.context.view.resolve(path) in derived for path in self._contents())
            or (bool(trees) and any(path.startswith(trees) for path in derived))
        )

    def update_index(self) -> Mapping[PrivateFile, FileState]:
        """Index the private files, and the tables made from them that the call has read."""
        files = [(rule, path) for path, rules in self._files.items() for rule in rules]
        copies: dict[str, dict[str, str]] = {}
        if threading.current_thread() is not self._indexing:
            self.wait()
            self._recall_computed()
            for path in self._contents():
                rules = self.rules_of(path)
                real = self.context.view.resolve(path) if rules else path
                files += [(r, real) for r in rules if r.covers(path) or format_by_name(real)]
                if real in self._data.lineage.derived and real not in self._files:
                    copies[real] = self._data.origins()
        states = self._data.indexer.update(files, self.context, self._until, copies)
        self._data.lineage.catch_up(self._named)
        for (_, path), state in states.items():
            if path in self._files and path not in self._data.lineage.derived:
                self._data.public |= state.others
        others = (n for (_, path), state in states.items() if path in copies for n in state.others)
        if formulas := self._formulas(set(others) - self._data.public - self._data.computed.keys()):
            self._data.note_computed(formulas)
            return self.update_index()
        return states

    def computed_columns(self) -> dict[str, Flow]:
        """Those that a file which this call wrote may have."""
        if not (self.changed_paths() and self.rules()):
            return {}
        self._recall_computed()
        return self._data.computed

    def _formulas(self, names: Iterable[str]) -> dict[str, Flow]:
        """The columns that a database has named after an expression, such as `(salary * 2)`."""
        rules = [rule for rule in self._data.rules if not rule.asks]
        return {
            name: Flow(Kind.TEXT, column)
            for name in names
            for column in operands(name)
            if any(column in rule.columns for rule in rules)
        }

    def _recall_computed(self) -> None:
        """Take up the computed columns of the call's files, which another gate may have written."""
        lineage, resolve = self._data.lineage, self.context.view.resolve
        lineage.catch_up(self._named)
        paths = set(map(resolve, (*self._contents(), *self.changed_paths())))
        trees = self._trees()
        for path, columns in lineage.computed.items():
            if path in paths or path.startswith(trees):
                self._data.note_computed(columns)

    def unmaskable(self) -> dict[str, str]:
        """The files that a rule names, but whose private values are not known, and why not."""
        states = self.update_index()
        named = {file: state for file, state in states.items() if self._is_named(*file)}
        matched = {rule for (rule, _), state in named.items() if state.has_columns}
        found = {}
        for (rule, path), state in named.items():
            if state.problem:
                found[path] = state.problem
            elif rule not in matched:
                columns = ", ".join(rule.table.columns)
                found[path] = f"none of its columns is among {columns} ({rule.file}:{rule.line})"
        return found

    def _is_named(self, rule: PrivateRule, path: str) -> bool:
        return rule in self._files.get(path, ()) or rule.covers(path)

    def paths_read(self, unmaskable: Mapping[str, str]) -> list[str]:
        """Those of these files that the call read, itself or through a file made from one."""
        if not unmaskable:
            return []
        lineage, trees = self._data.lineage, self._trees()
        paths = {self.context.view.resolve(path) for path in self._contents()}
        inherited = {rule for path in paths for rule in lineage.derived.get(path, ())}
        return [
            path
            for path in unmaskable
            if path in paths or path.startswith(trees) or inherited & self._files.get(path, set())
        ]

    def _committed(self) -> set[PrivateRule]:
        """The `ask` rules with a file in git's index, which git's history can therefore show."""
        root = self.context.policy.root
        try:
            index = (root / ".git/index").read_bytes()
        except OSError:
            return set()
        return {
            rule
            for path, rules in self._files.items()
            for rule in rules
            if rule.asks and os.fsencode(path.removeprefix(f"{root}/")) in index
        }

    @property
    def _named(self) -> NamedFiles:
        return NamedFiles(self._files, self.context.view)

    def changed_paths(self) -> list[str]:
        change_set = self.context.change_set
        return list(paths_in((*change_set.staged, *change_set.seen_by_run)))

    def _contents(self) -> list[str]:
        return [read.path for read in self._reads().all() if read.kind is ReadKind.CONTENT]

    def _trees(self) -> tuple[str, ...]:
        """The folders below which it may have read anything, each with a slash."""
        return tuple(f"{read.path}/" for read in self._reads().all() if read.kind is ReadKind.TREE)
