"""A call is previewed again once it is approved, when nobody would read a second count."""

from collections.abc import Callable, Hashable

from nbgate.tools.sql.job import SqlReport


class LastCount:
    """A caller's resident."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, SqlReport] = {}

    def get(self, key: Hashable, count: Callable[[], SqlReport]) -> SqlReport:
        report = self._kept.get(key) or count()
        self._kept = {key: report}
        return report

    def close(self) -> None:
        self._kept = {}
