"""Describe this process's Python, so that a sandbox can offer the same one."""

import os
import sys
from functools import lru_cache

from nbgate.core.call import Caller, Interpreter


def caller_at(workspace: str, name: str) -> Caller:
    """This process as a caller, with exactly that workspace."""
    interpreter = this_interpreter()
    return Caller(id=name, start=workspace, cwd=workspace, rooted=True, interpreter=interpreter)


def this_interpreter() -> Interpreter:
    return _describe(tuple(sys.path))


@lru_cache(maxsize=4)
def _describe(entries: tuple[object, ...]) -> Interpreter:
    paths = [p for p in entries if isinstance(p, str) and os.path.isabs(p) and p.isprintable()]
    return Interpreter(
        executable=sys.executable,
        prefixes=tuple(dict.fromkeys((sys.prefix, sys.base_prefix))),
        import_paths=tuple(dict.fromkeys((*paths, *_hooked_sources()))),
    )


def _hooked_sources() -> list[str]:
    """Packages that setuptools installed in editable mode with an import hook, off `sys.path`."""
    hooks = [hook for name, hook in list(sys.modules.items()) if name.startswith("__editable__")]
    found = [path for hook in hooks for path in getattr(hook, "MAPPING", {}).values()]
    return [path if os.path.exists(path) else f"{path}.py" for path in found]
