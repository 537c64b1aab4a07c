"""Base classes for the policy's data and for messages between processes."""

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


class TextEnum(StrEnum):
    """One of a fixed set of words. It compares and prints as the plain string."""

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def rank(self) -> int:
        """The member's index in the order of definition, for enums that are ordered."""
        return type(self)._member_names_.index(self._name_)
