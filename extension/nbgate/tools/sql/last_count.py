"""Cache a call's row count, so that the second preview, after approval, does not count again."""

from collections.abc import Callable, Hashable

from nbgate.tools.sql.job import SqlReport


class LastCount:
    """A `CallerResource` that holds the latest count."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, SqlReport] = {}

    def get(self, key: Hashable, count: Callable[[], SqlReport]) -> SqlReport:
        report = self._kept.get(key) or count()
        self._kept = {key: report}
        return report

    def close(self) -> None:
        self._kept = {}
