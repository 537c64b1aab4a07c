"""Adapt a library once the code imports it, without importing it sooner."""

import importlib.util
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AfterImport:
    """A finder for `sys.meta_path`."""

    def __init__(self, adapters: Mapping[str, Callable[[Any], None]]) -> None:
        self._adapters = adapters
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._adapters or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            self._wrap(spec.loader)
        return spec

    def _wrap(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if adapt := self._adapters.get(module.__name__):
                adapt(module)

        loader.exec_module = exec_module
