"""What a call changes outside its variables, and later code relies on."""

import contextlib
import importlib
import pickle
import sys
from collections.abc import Iterable
from typing import Any

from . import module_state, settings

_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}


class InterpreterState:
    """The import path, the global random generators and the settings, as a call finds them."""

    def __init__(self) -> None:
        self._paths, self._generators = list(sys.path), _generators()
        self._settings = settings.current()

    def changes(self, imports: Iterable[str], held: dict[str, Any]) -> list[Any]:
        """The arguments for `repeat`. `import a.b` binds only `a`, so it is listed here."""
        paths = [(at, path) for at, path in enumerate(sys.path) if path not in self._paths]
        modules = sorted(name for name in imports if "." in name and name in sys.modules)
        states = {n: s for n, s in _generators().items() if s != self._generators.get(n)}
        return [paths, modules, states, held, settings.changed_since(self._settings)]


def repeat(
    paths: list[tuple[int, str]],
    modules: list[str],
    states: dict[str, bytes],
    held: dict[str, Any],
    changed: settings.Settings,
) -> None:
    settings.apply(changed)  # First, since an import may read the environment.
    for at, path in paths:
        if path not in sys.path:
            sys.path.insert(at, path)
    for name in modules:
        with contextlib.suppress(Exception):  # Code that needs it then fails by itself.
            importlib.import_module(name)
    for name, state in states.items():
        getattr(importlib.import_module(name), _GENERATORS[name][1])(pickle.loads(state))
    module_state.restore(held)


def _generators() -> dict[str, bytes]:
    found = {}
    for name, (getter, _) in _GENERATORS.items():
        if get := getattr(sys.modules.get(name), getter, None):
            found[name] = pickle.dumps(get())
    return found
