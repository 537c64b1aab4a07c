"""The bases of all policy and wire data."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

JsonObject = dict[str, Any]


class Frozen(BaseModel):
    """An immutable record that rejects unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class Word(StrEnum):
    """One of a fixed set of words. It compares and prints as the plain string."""

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def rank(self) -> int:
        """The place in the order of definition, for sets that have an order."""
        return type(self)._member_names_.index(self.name)
