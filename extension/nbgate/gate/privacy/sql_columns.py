"""Tell `sql` which columns are private, and take note of what its queries make of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from nbgate.gate.privacy.private_data import PrivateData
from nbgate.masking.flow import Flow, Kind
from nbgate.masking.private_values import ValueMasker, placeholder
from nbgate.masking.spans import MASK
from nbgate.masking.value_index import Column
from nbgate.policy.private import PrivateRule


class SqlColumns:
    """The functions behind a `tools.base.PrivateColumns`, which documents them."""

    def __init__(
        self,
        data: PrivateData,
        rules: Sequence[PrivateRule],
        computed: Mapping[str, str],
        masker: Callable[[], ValueMasker],
    ) -> None:
        """`computed` has the private column that each computed one was made from."""
        self._data, self._rules, self._computed, self._make_masker = data, rules, computed, masker
        self._masking = [rule for rule in rules if not rule.asks]

    def is_private(self, name: str) -> bool:
        is_named = any(name.strip() in rule.columns for rule in self._masking or self._rules)
        return is_named or name.strip().lower() in self._computed

    def mask(self, column: str, value: str) -> str:
        if not self._masking:
            return value
        return placeholder(self._data.salt, self._origin_of(column), value)

    def mask_own(self, column: str, value: str) -> str:
        by_value = self._masker.cell(value) if self._masking else value
        return by_value if MASK.fullmatch(by_value) else self.mask(column, value)

    def learn(self, name: str, values: Iterable[object]) -> None:
        self._data.indexer.add(Column(name, asks=not self._masking), values)

    def note_computed(self, origins: Mapping[str, str]) -> None:
        if self._masking:
            self._data.note_computed(
                {name: Flow(Kind.TEXT, self._origin_of(column)) for name, column in origins.items()}
            )

    def _origin_of(self, column: str) -> str:
        return self._computed.get(column.strip().lower(), column)

    @cached_property
    def _masker(self) -> ValueMasker:
        return self._make_masker()
