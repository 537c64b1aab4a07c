"""The JSON Schema that editors check policy files with.

To renew it:

    python -m nbgate.policy.language.schema > policies/nbgate_policies/nbgate.schema.json
"""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from nbgate.core.model import JsonObject
from nbgate.policy.language.document import Document


class _ForToml(GenerateJsonSchema):
    """TOML has no null, so an optional key is simply left out."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") in (None, ()):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> JsonObject:
    schema = Document.model_json_schema(schema_generator=_ForToml)
    return {"$schema": _ForToml.schema_dialect, **schema, "title": "nbgate.toml"}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
