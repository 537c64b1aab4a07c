"""Plots and tables that a tool shows to the person. Never markup, which a sandbox could abuse."""

from typing import Literal

from pydantic import Field

from nbgate.core.model import Frozen

MAX_IMAGE_BYTES = 8 * 2**20
MAX_ROWS = 60
MAX_COLUMNS = 40
MAX_EXHIBITS = 50
"""For one call. Later ones are left out, and the result says so."""


class Picture(Frozen):
    """An image that a tool displays."""

    kind: Literal["picture"] = "picture"
    mime: Literal["image/png", "image/jpeg"] = "image/png"
    data: bytes = Field(max_length=MAX_IMAGE_BYTES)
    caption: str


class TableExhibit(Frozen):
    """A table that a tool displays, as plain text cells."""

    kind: Literal["table"] = "table"
    columns: tuple[str, ...] = Field(max_length=MAX_COLUMNS)
    rows: tuple[tuple[str, ...], ...] = Field(max_length=MAX_ROWS)
    caption: str
    """Such as the size of the whole table."""


Exhibit = Picture | TableExhibit
