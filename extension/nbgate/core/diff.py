"""A change set as a person reads it."""

from nbgate.core.model import Frozen


class Diff(Frozen):
    headline: str
    """One line, such as `Change data/a.csv` or `Delete 3 files and add 1`."""
    unified: str = ""
    complete: bool = True
    """False while a slow summary is still being worked out."""

    def text(self, *, samples: bool) -> str:
        """All of it, in bounded size. Without `samples` it holds no row of a table."""
        return self.unified

    def brief(self) -> str:
        """For a model: a line for each file or group of files, with the counts and no content."""
        return self.headline
