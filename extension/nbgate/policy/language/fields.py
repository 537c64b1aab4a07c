"""Field types for policy files, lenient about letter case and about one value for a list."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler
from pydantic_core import CoreSchema

from nbgate.core.model import Frozen

MAX_TEXT = 4_096

T = TypeVar("T")


class Table(Frozen):
    """A TOML table. Docstrings on its fields become the hints that editors show."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class _OneOrList:
    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


def listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def raised(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=r"^[^\x00]*$")]
Seconds = Annotated[float, Field(gt=0, le=10**9, strict=True)]
Count = Annotated[int, Field(gt=0, strict=True)]
Lower = Annotated[T, BeforeValidator(lowered)]
Upper = Annotated[T, BeforeValidator(raised)]
Many = Annotated[tuple[T, ...], BeforeValidator(listed), _OneOrList()]
