"""Environment variables and libraries' global options, which a replayed call must set again."""

import contextlib
import importlib
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from . import pickling

Settings = dict[str, dict[str, Any]]
"""By module, each setting's name and value."""


class _Access(NamedTuple):
    read: Callable[[Any], dict[str, Any]]
    write: Callable[[Any, str, Any], object]


def _set_variable(os: Any, name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _flattened(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


_ACCESS = {
    "os": _Access(lambda os: dict(os.environ), _set_variable),
    "pandas": _Access(
        lambda pandas: dict(_flattened(pandas.options.d)),
        lambda pandas, name, value: pandas.set_option(name, value),
    ),
    "sklearn": _Access(
        lambda sklearn: sklearn.get_config(),
        lambda sklearn, name, value: sklearn.set_config(**{name: value}),
    ),
    # `dict.items`, since looking up the backend would start one.
    "matplotlib": _Access(
        lambda matplotlib: {n: v for n, v in dict.items(matplotlib.rcParams) if n != "backend"},
        lambda matplotlib, name, value: matplotlib.rcParams.update({name: value}),
    ),
}


def current() -> Settings:
    """Those of the modules that have been imported."""
    found = {}
    for name, access in _ACCESS.items():
        with contextlib.suppress(KeyError, AttributeError):
            found[name] = access.read(sys.modules[name])
    return found


def changed_since(earlier: Settings) -> Settings:
    """With None for one that was removed. All count as changed if their module is new."""
    changed: Settings = {}
    for module, now in current().items():
        before = earlier.get(module, {})
        for name in before.keys() | now.keys():
            with contextlib.suppress(Exception):  # A value that cannot be compared or pickled.
                if name not in before or before[name] != now.get(name):
                    pickling.dump([now.get(name)])
                    changed.setdefault(module, {})[name] = now.get(name)
    return changed


def apply(changed: Settings) -> None:
    for module, values in changed.items():
        for name, value in values.items():
            # The library may have been upgraded since, and have dropped or deprecated an option.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                _ACCESS[module].write(importlib.import_module(module), name, value)
