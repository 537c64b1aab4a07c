"""What one call may tell a model of the private data in its workspace."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from nbgate.core.diff import Diff
from nbgate.core.result import Result
from nbgate.gate.privacy.call_exposure import CallExposure
from nbgate.gate.privacy.diff_columns import masked_by_column
from nbgate.gate.privacy.lineage import FRAME
from nbgate.gate.privacy.private_data import PrivateData
from nbgate.gate.privacy.python_output import follow_code
from nbgate.gate.privacy.results import ResultFilter
from nbgate.gate.privacy.sql_columns import SqlColumns
from nbgate.masking.printed_lines import PrintedLines
from nbgate.masking.printed_tables import header_name
from nbgate.masking.private_values import ValueMasker, placeholder
from nbgate.masking.verdicts import Origin
from nbgate.masking.walk import map_text
from nbgate.tables.formats import format_by_name
from nbgate.tools.base import PlanContext, PrintedText, PrivateColumns
from nbgate.tools.formatting import short

T = TypeVar("T")
_READERS = ("read_file", "search", "list_files", "sql")
"""The tools that give a value whole, or else mask it themselves."""


class CallPrivacy:
    """Masks one call's texts, and says whether its output needs a person's approval."""

    def __init__(self, data: PrivateData, exposure: CallExposure) -> None:
        self._data, self.exposure = data, exposure
        self._totals: set[str] = set()
        self._public: set[str] = set()
        """The numbers and the columns that `sql` has found not to be private."""
        self._printed = PrintedLines()
        self._filter: ResultFilter | None = None

    @property
    def _context(self) -> PlanContext:
        return self.exposure.context

    def note_printed(self, pieces: Sequence[PrintedText], *, finished: bool) -> None:
        """For `python`, once its code has run."""
        self.exposure.update_index()

        def is_private_file(path: str) -> bool:
            return bool(self.exposure.rules_of(path))

        self._printed = follow_code(
            self._data, self._context, pieces, is_private_file, finished=finished
        )

    def columns(self, source: str, *, is_server: bool) -> PrivateColumns | None:
        """For `sql`, the private columns of a source, and of the files that it has read so far."""
        self.exposure.note_source(source)
        if not (rules := [rule for rule in self.exposure.rules() if rule.table.columns]):
            return None
        if read_copy := self.exposure.read_copy():
            self.exposure.update_index()
        computed = self._data.origins() if read_copy else {}
        columns = SqlColumns(self._data, rules, computed, lambda: self._strict_masker(""))
        return PrivateColumns(
            is_server=is_server,
            is_private=columns.is_private,
            mask=columns.mask,
            mask_own=columns.mask_own,
            spare=self._totals.update,
            learn=columns.learn,
            spare_columns=lambda names: self._public.update(map(header_name, names)),
            read_copy=read_copy,
            note_computed=columns.note_computed,
        )

    def hides_rows(self) -> bool:
        """Whether the call is about a server's rows, none of which may be stored with its card.

        Their private values are not indexed, and a statement can move them into any column.
        """
        return self._context.change_set.rows is not None

    def masked_diff(self, diff: Diff) -> Diff:
        """With a placeholder for each cell of a private column in the summaries of its tables."""
        if not any(section.samples or section.columns for section in diff.sections):
            return diff
        if not self.exposure.may_be_private():
            return diff
        by_value = self._masker("", asking=True)

        def mask(column: str, cell: str) -> str:
            if any(column.strip() in rule.columns for rule in self._data.rules):
                return placeholder(self._data.salt, column.strip(), cell)
            if (flow := self._data.computed.get(column.strip().lower())) and flow.column:
                return placeholder(self._data.salt, flow.column, cell)
            return cell if column.strip().lower() in self._data.public else by_value.cell(cell)

        return masked_by_column(diff, mask)

    def result_filter(self, text: str, *, is_shared: bool = False) -> ResultFilter:
        """The filter for the call's result, whose text is `text`. It is made only once."""
        if self._filter is None:
            self._filter = ResultFilter(
                self._masker(text, asking=not is_shared),
                self._data.digest,
                is_shared,
                self._asks_about(self.exposure.changed_paths()),
                bool(self.exposure.rules()),
            )
        return self._filter

    def filter_for(self, result: Result) -> ResultFilter | None:
        """None for a replayed result that was masked by the present rules when it was made."""
        if not result.replayed:
            return self.result_filter(result.text)
        if self._context.spec.traits.keeps_variables:
            self.note_printed((), finished=False)
        if result.details.private_rules == self._data.digest:
            return None
        return ResultFilter(
            self._strict_masker(result.text), self._data.digest, drops_diff=True, drops_images=True
        )

    def _masker(self, output: str, *, asking: bool) -> ValueMasker:
        self.exposure.update_index()
        request = json.dumps(self._context.call.arguments, ensure_ascii=False).replace("\\n", " ")
        call = self._context.call
        is_reshaped = (
            call.tool not in _READERS
            or self.exposure.read_copy()
            or bool(self.exposure.changed_paths())
        )
        origin = Origin(
            self.exposure.may_be_private(),
            request,
            output,
            frozenset(self._totals),
            self._data.public | self._public,
            may_be_reshaped=is_reshaped,
            printed=self._printed,
            computed=self._data.computed if is_reshaped else {},
            has_all_totals=call.tool in _READERS,
        )
        return ValueMasker(self._data.indexer.index, self._data.salt, origin, asking=asking)

    def masked(self, value: T) -> T:
        """A copy of any value, with every private value in its text masked, whatever it read."""
        return map_text(value, self.mask_for(value))

    def mask_for(self, value: object) -> Callable[[str], str]:
        """The function that `masked` applies to each text in `value`."""
        texts: list[str] = []

        def collect(text: str) -> str:
            texts.append(text)
            return text

        map_text(value, collect)
        return self._strict_masker("\n".join(texts)).text

    def _strict_masker(self, output: str) -> ValueMasker:
        self.exposure.wait()
        origin = Origin(may_be_private=True, output=output, public=self._data.public)
        return ValueMasker(self._data.indexer.index, self._data.salt, origin, asking=True)

    def why_ask(self, text: str = "") -> str | None:
        """Why the call's output, `text`, must be shown to a person before a model gets it."""
        display = self._context.policy.display
        for rule, path in self.exposure.rules().items():
            if rule.asks:
                name = short(display(path)) if os.path.isabs(path) else path
                name = "a value from the kernel" if name == FRAME else name
                return f"It read {name}, which is private ({rule.file}:{rule.line})."
        unmaskable = self.exposure.unmaskable()
        for path in self.exposure.paths_read(unmaskable):
            return f"It read {short(display(path))}, which cannot be masked: {unmaskable[path]}."
        for path in filter(format_by_name, unmaskable):
            if self.exposure.may_hold_copy():
                name = short(display(path))
                return f"It may hold rows of {name}, which cannot be masked: {unmaskable[path]}."
        if any(rule.asks for rule in self._data.rules):
            masker = self._masker(text, asking=True)
            masker.text(text)
            for column in sorted(column for column in masker.found if column.asks):
                return f"It holds a value of the private column {short(column.name)}."
        return None

    def why_ask_for_pictures(self) -> str | None:
        """Where nothing is masked, a person decides on the pictures that might be private."""
        if all(rule.asks for rule in self._data.rules) and self.exposure.may_be_private():
            return "It drew a picture, and may have had private data at hand."
        return None

    def needs_person(self) -> bool:
        """Whether the call has read or would change data that only a person may let a model see."""
        return self.why_ask() is not None or self._asks_about(self.exposure.changed_paths())

    def hidden_from_reviewer(self) -> list[str]:
        """The files that the reviewer's commands must not read."""
        return [*self.exposure.files_that_ask(), *self.exposure.unmaskable()]

    def _asks_about(self, paths: Iterable[str]) -> bool:
        """Whether any of these files holds data that only a person may let a model see."""
        unmaskable = self.exposure.unmaskable()
        return any(
            self._context.view.resolve(path) in unmaskable
            or any(rule.asks for rule in self.exposure.rules_of(path))
            for path in paths
        )
