"""Detect writes that would get code run by the kernel, which is not sandboxed."""

import os
import re
import sys
from collections.abc import Collection
from importlib.machinery import all_suffixes

from nbgate.core.call import Caller

_MODULE = re.compile(r"(.*?)/([^/.]+)(?:/__init__)?(?:\.py|\.pyc|(?:\.[^/.]+)?\.so)", re.DOTALL)
_STARTUP = re.compile(
    r"/profile_[^/]+/(?:startup/[^/]+\.i?py|ipython(?:_kernel)?_config\.(?:py|json))\Z"
    r"|/(?:site|dist)-packages/[^/]+\.pth\Z"
    r"|/\.?jupyter/(?:jupyter_\w+\.d/[^/]+|jupyter_\w*config\.(?:py|json)|kernels/.+)\Z"
)
_BYTECODE = re.compile(r"/__pycache__/[^/]+\.pyc\Z")


def import_hazard(path: str, caller: Caller, root: str) -> str | None:
    """If the kernel would automatically run a file at this resolved path, say why."""
    if _STARTUP.search(path):
        return "it runs when a kernel or Jupyter starts"
    if _BYTECODE.search(path):
        return "Python would load it in place of the source beside it"
    module = _MODULE.fullmatch(path)
    if module is None or os.path.lexists(path):
        return None
    folder, name = module[1] or "/", module[2]
    own = {root, os.path.realpath(caller.cwd), os.path.realpath(caller.start)}
    searched = set(map(os.path.realpath, caller.interpreter.import_paths))
    if folder not in own | searched:
        return None
    if name in ("sitecustomize", "usercustomize"):
        return "it runs when Python starts"
    if name in sys.stdlib_module_names or _is_installed(name, searched - own - {folder}):
        return f"the kernel would import it in place of the module {name}"
    return None


def _is_installed(name: str, folders: Collection[str]) -> bool:
    for folder in folders:
        # Only in site-packages does a folder with no __init__.py count as a package.
        package = "" if folder.endswith("-packages") else "/__init__.py"
        if any(os.path.exists(f"{folder}/{name}{end}") for end in (package, *all_suffixes())):
            return True
        if not package and _has_extension(folder, name):
            return True
    return False


def _has_extension(folder: str, name: str) -> bool:
    """Look for an extension module with any ABI tag: the kernel's may differ from the gate's."""
    try:
        return any(e.startswith(f"{name}.") and e.endswith(".so") for e in os.listdir(folder))
    except OSError:
        return False
