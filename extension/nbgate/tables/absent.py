"""Keep pyarrow and DuckDB from importing packages that a short-lived worker does not need."""


class Absent:
    """A finder for `sys.meta_path`, by which the named packages seem not to be installed."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
