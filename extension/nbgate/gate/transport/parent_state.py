"""Keep a child gate's environment, folder, umask and `sys.path` the same as its parent's.

The folders that the user works in are left off `sys.path`. A file there, which an agent may have
written, must not be imported in place of a library or as an optional dependency of one.
"""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.metadata import distributions

from nbgate.core.process import ProcessState
from nbgate.gate.registry.plugins import ENTRY_POINTS
from nbgate.gate.settings import NbGate, read_settings


class ParentStateMirror:
    """Applies each `ProcessState` that the parent sends to this process."""

    def __init__(self, own_path: list[str]) -> None:
        self._own_path = own_path
        self._environ = dict(os.environ)
        self._import_paths: list[str] = []
        self._working_folders: list[str] = []

    def adopt(self, state: ProcessState) -> None:
        """Only what the parent has changed is set, so what a plugin has set here stays."""
        for name in self._environ.keys() - state.environ.keys():
            os.environ.pop(name, None)
        os.environ.update(state.environ.items() - self._environ.items())
        self._environ = state.environ
        with suppress(OSError):
            os.chdir(state.cwd or "/")
        if state.umask is not None:
            os.umask(state.umask)
        known = {*self._import_paths, *self._own_path}
        added_here = [path for path in sys.path if path not in known]
        sys.path[:] = dict.fromkeys((*state.import_paths, *self._own_path, *added_here))
        self._import_paths, self._working_folders = state.import_paths, state.working_folders

    def read_settings(self) -> NbGate:
        """A working folder that holds a plugin goes at the end of `sys.path`, and stays there."""
        folders = [path for path in dict.fromkeys(self._working_folders) if path not in sys.path]
        sys.path += folders  # A settings file may import its plugin.
        settings = read_settings()
        unused = [folder for folder in folders if not _has_plugin(folder, settings.plugins)]
        sys.path[:] = [path for path in sys.path if path not in unused]
        return settings


def _has_plugin(folder: str, plugins: Sequence[object]) -> bool:
    if any(found.entry_points.select(group=ENTRY_POINTS) for found in distributions(path=[folder])):
        return True
    return any(PathFinder.find_spec(_top_module(plugin), [folder]) for plugin in plugins)


def _top_module(plugin: object) -> str:
    """The top-level module of a plugin given as an import string, class, object or module."""
    name = getattr(plugin, "__module__", None) or getattr(plugin, "__name__", plugin)
    return re.split("[.:]", str(name))[0]
