"""The bases of all policy and wire data."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self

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

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """As pydantic's in a third of the time, since a call's record is copied at every step."""
        if deep or update is None or self.__pydantic_extra__ or self.__pydantic_private__:
            return super().model_copy(update=update, deep=deep)
        made, put = object.__new__(type(self)), object.__setattr__
        put(made, "__dict__", {**self.__dict__, **update})
        put(made, "__pydantic_fields_set__", self.__pydantic_fields_set__.union(update))
        put(made, "__pydantic_extra__", None)
        put(made, "__pydantic_private__", None)
        return made


class TextEnum(StrEnum):
    """One of a fixed set of words. It compares and prints as the plain string."""

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def rank(self) -> int:
        """The place in the order of definition, for sets that have an order."""
        return type(self)._member_names_.index(self.name)
