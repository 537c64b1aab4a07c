"""A call is previewed again once it is approved, when nobody would read a second count."""

from collections.abc import Callable, Hashable

from nbgate.tools.sql.job import Report


class LastCount:
    """A caller's resident."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Report] = {}

    def get(self, key: Hashable, count: Callable[[], Report]) -> Report:
        report = self._kept.get(key) or count()
        self._kept = {key: report}
        return report

    def close(self) -> None:
        self._kept = {}
