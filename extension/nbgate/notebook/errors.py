"""How a magic fails its cell."""

from argparse import ArgumentParser
from typing import NoReturn

from IPython.core.error import UsageError


class ToolFailed(Exception):
    """Fails the cell with one line and no traceback, so that Run All stops there."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class MagicParser(ArgumentParser):
    """An `ArgumentParser` that raises `UsageError`, with its message in `template`'s `{}`."""

    def __init__(self, template: str) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self._template = template

    def error(self, message: str) -> NoReturn:
        raise UsageError(self._template.format(message))


def expect(condition: bool, usage: str) -> None:
    if not condition:
        raise UsageError(f"The form is `%tool {usage}`.")
