"""Turn a Python function into a tool: its spec, and its arguments from JSON."""

import inspect
import re
import typing
import warnings
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from nbgate.client.reconcile import probing
from nbgate.core.arguments import field_problems, invalid
from nbgate.core.enums import Effect, Risk
from nbgate.core.model import JsonObject, TextEnum
from nbgate.core.schema import compile_schema, json_types
from nbgate.core.tool import TOOL_NAME, ToolSource, ToolSpec
from nbgate.tools.builtins import RESERVED_NAMES

W = TypeVar("W", bound=TextEnum)

_CONTEXT = "ctx"
_COMPOSED = {"allOf", "anyOf", "oneOf", "$ref", "if", "additionalProperties"}
_KEYWORDS = inspect.Signature([Parameter("arguments", Parameter.VAR_KEYWORD)])
_WITH_CONTEXT = inspect.Signature(
    [Parameter(_CONTEXT, Parameter.KEYWORD_ONLY), *_KEYWORDS.parameters.values()]
)


@dataclass(frozen=True)
class Function:
    """A Python function with its tool spec, and the means to call it with JSON arguments."""

    spec: ToolSpec
    body: Callable[..., Any]
    signature: inspect.Signature
    model: type[BaseModel] | None
    """Builds dates, paths and models from JSON. None if the tool brought its own schema."""
    reconcile: Callable[..., Any] | None = None

    @classmethod
    def of(
        cls,
        body: Callable[..., Any],
        name: str | None,
        schema: Mapping[str, Any] | None,
        risk: str,
        effect: str,
        untrusted: bool,
        kind: str | None = None,
        parallel_safe: bool | None = None,
        reconcile: Callable[..., Any] | None = None,
    ) -> "Function":
        if not callable(body):
            raise TypeError(f"A tool is a function, not {body!r}. Give a name as name=...")
        if reconcile is not None and not callable(reconcile):
            raise TypeError(f"reconcile is a function, not {reconcile!r}.")
        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise TypeError("A tool cannot be a generator. Return a list instead.")
        name = _checked_name(name or getattr(body, "__name__", ""))
        signature = inspect.signature(body)
        if schema is None:
            model, input_schema = _from_hints(name, body, signature)
        else:
            model, input_schema = None, _closed(_with_defaults(schema, signature), signature)
        compile_schema(input_schema)
        fields = input_schema.get("properties", {})
        spec = ToolSpec(
            name=name,
            description=inspect.getdoc(body) or input_schema.get("description", ""),
            input_schema=input_schema,
            risk=_enum_member(Risk, "risk", risk),
            effect=_enum_member(Effect, "effect", effect),
            source=ToolSource.FUNCTION,
            main_argument=next((f for f in fields if "string" in json_types(fields[f])), None),
            untrusted=untrusted,
            kind=kind,
            parallel_safe=parallel_safe,
            reconciles=reconcile is not None,
        )
        return cls(spec, body, signature, model, reconcile)

    @classmethod
    def continuing(cls, spec: ToolSpec, body: Callable[..., Any]) -> "Function":
        """Wrap one call that an agent framework has begun. `body` takes keyword arguments."""
        return cls(spec, body, _KEYWORDS, None)

    def probe(self) -> "Function | None":
        """Wrap the tool's `reconcile` as a function that returns True, False or None."""
        if self.reconcile is None:
            return None
        return Function(
            self.spec, probing(self.reconcile, self.signature), _WITH_CONTEXT, self.model
        )

    def bind(self, arguments: JsonObject, context: object) -> inspect.BoundArguments:
        values = self._convert(arguments)
        if _CONTEXT in self.signature.parameters:
            values[_CONTEXT] = context
        positional_only = (
            p for p in self.signature.parameters.values() if p.kind is p.POSITIONAL_ONLY
        )
        positional = [values.pop(p.name, p.default) for p in positional_only]
        try:
            return self.signature.bind(*positional, **values)
        except TypeError as error:
            raise invalid([str(error)]) from None

    def _convert(self, arguments: JsonObject) -> dict[str, Any]:
        if self.model is None:
            return dict(arguments)
        try:
            parsed = self.model.model_validate(arguments)
        except ValidationError as error:
            raise invalid(field_problems(error)) from None
        fields = self.model.model_fields.items()
        given = {str(f.alias): getattr(parsed, n) for n, f in fields if f.alias in arguments}
        return {**arguments, **given}


def _checked_name(name: str) -> str:
    if not re.fullmatch(TOOL_NAME, name):
        raise ValueError(f"{name!r} cannot name a tool. Give name=..., of letters, digits and _.-")
    if name in RESERVED_NAMES:
        raise ValueError(f"{name} is kept for a built-in tool. Give another, as name='my_{name}'.")
    return name


def _enum_member(kind: type[W], keyword: str, value: str) -> W:
    try:
        return kind(value)
    except ValueError:
        raise ValueError(f"{keyword} must be one of {', '.join(kind)}, not {value!r}.") from None


def _takes_any(signature: inspect.Signature) -> bool:
    return any(p.kind is Parameter.VAR_KEYWORD for p in signature.parameters.values())


def _with_defaults(schema: Mapping[str, Any], signature: inspect.Signature) -> JsonObject:
    """Copy the function's defaults into the schema, so that policy judges what will run."""
    copy = deepcopy(dict(schema))
    for name, parameter in signature.parameters.items():
        field = copy.get("properties", {}).get(name)
        if isinstance(field, dict) and isinstance(parameter.default, str | int | float):
            field["default"] = parameter.default
    return copy


def _closed(schema: JsonObject, signature: inspect.Signature) -> JsonObject:
    """Refuse unknown fields before anyone is asked, unless the schema or function allows them."""
    if "properties" not in schema or _takes_any(signature) or _COMPOSED & schema.keys():
        return schema
    return {**schema, "additionalProperties": False}


def _from_hints(
    name: str, body: Callable[..., Any], signature: inspect.Signature
) -> tuple[type[BaseModel], JsonObject]:
    starred = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    named = [p for p in signature.parameters.values() if p.kind not in starred]
    config = ConfigDict(extra="allow" if _takes_any(signature) else "forbid")
    try:
        # Use aliases, since an argument may be called `json` or `_x` and a pydantic field may not.
        fields: dict[str, Any] = {
            f"field_{n}": (_hint(body, p), Field(_default(p), alias=p.name))
            for n, p in enumerate(named)
            if p.name != _CONTEXT
        }
        with warnings.catch_warnings(action="ignore"):  # Pydantic warns of non-JSON defaults.
            model = create_model(name, __config__=config, **fields)
            return model, model.model_json_schema()
    except (PydanticUserError, NameError) as error:
        raise TypeError(
            f"The arguments of {name} cannot come from JSON: {str(error).splitlines()[0]} "
            "Use types that JSON can express, or give schema=..."
        ) from None


def _default(parameter: Parameter) -> Any:
    return ... if parameter.default is Parameter.empty else parameter.default


def _hint(body: Callable[..., Any], parameter: Parameter) -> Any:
    """Resolve one type hint at a time, so that an unresolvable return type does no harm."""
    if parameter.annotation is Parameter.empty:
        return Any
    scope = getattr(inspect.unwrap(getattr(body, "func", body)), "__globals__", {})
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    return typing.get_type_hints(holder, scope, scope, include_extras=True)["hint"]
