"""The kernel's side of `list_variables` and `use_variables`."""

import re
import sys
import types
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace

from nbgate.client.call_request import Borrower, CallRequest
from nbgate.core.arguments import parse_arguments
from nbgate.core.errors import GateError
from nbgate.core.model import JsonObject
from nbgate.core.protocol import KernelVariables
from nbgate.core.result import Result
from nbgate.values.descriptions import columns_of, described, is_table

_MAX_COLUMNS = 60
_MAX_LISTED = 2_000


def kernel_variables() -> dict[str, object] | None:
    """The user's variables, without modules or IPython's own. None outside IPython."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None:
        return None
    absent, hidden = object(), shell.user_ns_hidden
    return {
        name: value
        for name, value in shell.user_ns.copy().items()
        if isinstance(name, str) and name.isidentifier() and not name.startswith("_")
        if hidden.get(name, absent) is not value and not issubclass(type(value), types.ModuleType)
    }


@dataclass
class _DefaultBorrower:
    """The `Borrower` for calls that belong to no conversation of `%%agent`."""

    borrowed: Mapping[str, object] = field(default_factory=dict)
    unsent: dict[str, object] = field(default_factory=dict)
    """Those that the `python` worker does not have yet."""

    def borrow(self, values: Mapping[str, object]) -> None:
        self.borrowed = {**self.borrowed, **values}
        self.unsent = {**self.unsent, **values}


_default_borrower = _DefaultBorrower()


@dataclass
class _Described:
    """`CallValues` that carry descriptions of variables, and no values."""

    handover: KernelVariables

    def unpack(self, result: Result) -> Result:
        return result

    def close(self) -> None:
        pass


class VariableAccess:
    """Adds the kernel's variables to one call of a built-in tool, and acts on its result."""

    def __init__(self, call_request: CallRequest) -> None:
        self._given = call_request
        self._borrower: Borrower = call_request.borrower or _default_borrower
        self._offered: dict[str, object] = {}
        self._sent: Mapping[str, object] = {}

    def request(self) -> CallRequest:
        request, inputs = self._given, self._given.inputs or {}
        if request.tool in ("list_variables", "use_variables") and kernel_variables() is not None:
            return replace(request, pack=self._describe)
        if request.pack or not isinstance(inputs, Mapping):
            return request
        if request.tool == "python" and _default_borrower.unsent:
            self._sent = _default_borrower.unsent
            return replace(request, inputs={**self._sent, **inputs})
        if request.tool == "sql" and self._borrower.borrowed:
            return replace(request, inputs={**self._tables_in_query(), **inputs})
        return request

    def finish(self, result: Result) -> Result:
        if result.tool == "use_variables" and result.ok:
            # A person may have edited the list on the card.
            names = result.arguments["names"]
            self._borrower.borrow({n: value for n, value in self._offered.items() if n in names})
        if self._sent is _default_borrower.unsent and (result.ok or result.duration_ms):
            _default_borrower.unsent = {}
        name = result.details.unknown_name
        if name and name in (kernel_variables() or ()):
            hint = f"The notebook's kernel has `{name}`. use_variables copies it to this sandbox."
            return result.model_copy(update={"text": f"{result.text}\n{hint}"})
        return result

    def _describe(self, arguments: JsonObject) -> _Described:
        variables = kernel_variables() or {}
        if self._given.tool == "list_variables":
            listed = list(variables.items())[:_MAX_LISTED]
            return _Described(KernelVariables(variables={n: described(v) for n, v in listed}))
        from nbgate.values.caller_side import ValueFiles

        names = arguments.get("names")
        asked = names if isinstance(names, list) else ()
        self._offered = {name: value for name, value in variables.items() if name in asked}
        # Pack them now, so that an unsendable one fails before anyone is asked.
        with closing(ValueFiles(self._offered, ())) as trial:
            found = trial.handover.inputs
        lines = {n: found[n] + columns_of(v, _MAX_COLUMNS) for n, v in self._offered.items()}
        return _Described(KernelVariables(variables=lines))

    def _tables_in_query(self) -> dict[str, object]:
        try:
            arguments = parse_arguments(self._given.arguments)
        except GateError:
            return {}
        if arguments.get("source"):
            return {}
        return tables_named(str(arguments.get("query")), self._borrower.borrowed)


def tables_named(query: str, variables: Mapping[str, object]) -> dict[str, object]:
    """The tables that a query names outside string literals, where `'df.csv'` is a file."""
    words = set(re.findall(r"\w+", re.sub(r"'[^']*'", " ", query).casefold()))
    return {n: value for n, value in variables.items() if n.casefold() in words and is_table(value)}
