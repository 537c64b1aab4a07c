"""The `sitecustomize` module that every Python in a sandbox runs at its start.

In this order, it:

1. Adds the kernel's import paths. PYTHONPATH would put them ahead of the standard library, and
   into every other Python that the program starts.
2. Caches the bytecode that the read-only environment lacks. PYTHONPYCACHEPREFIX would also ignore
   the bytecode that it has.
3. Makes imports cheap and exact to trace. Each `stat` in the read-only environment is cached. An
   import lists each folder on the path but depends only on the names that it looks for, so the
   listing is marked with O_APPEND for the tracer to ignore, and each missing name is looked up.
4. Re-enters the current folder on SIGCONT, since a resumed process is still in the old overlay.
5. Runs the environment's own `sitecustomize`, if it has one.
"""

import os
from functools import lru_cache
from pathlib import Path

from nbgate.core.call import Interpreter

_SITECUSTOMIZE = """\
import os, sys
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
if os.path.realpath(sys.prefix) == {prefix!a}:
    sys.path[:0] = [path for path in {early!a} if path not in sys.path]
    sys.path += [path for path in {late!a} if path not in sys.path]
import _frozen_importlib_external as importing
if kept := os.environ.get("NBGATE_BYTECODE"):
    def cache_from_source(source, *rest, usual=importing.cache_from_source, **named):
        path = usual(source, *rest, **named)
        is_lacking = os.fspath(source).startswith({prefixes!a}) and not importing._path_isfile(path)
        return kept + path if is_lacking else path
    importing.cache_from_source = cache_from_source
if "NBGATE_TRACED" in os.environ:
    FileFinder, known = importing.FileFinder, {{}}
    def path_stat(path, usual=importing._path_stat):
        if not (isinstance(path, str) and path.startswith({prefixes!a})):
            return usual(path)
        return known.get(path) or known.setdefault(path, usual(path))
    def invalidate_caches(finder, usual=FileFinder.invalidate_caches):
        known.clear()
        usual(finder)
    importing._path_stat, FileFinder.invalidate_caches = path_stat, invalidate_caches
    def names_in(path):
        try:
            folder = os.open(path or ".", os.O_DIRECTORY | os.O_APPEND)
        except OSError:
            return []
        try:
            return os.listdir(folder)
        finally:
            os.close(folder)
    def fill_cache(finder):
        finder._path_cache = set(names_in(finder.path))
    def adapt_metadata(loader, run):
        def exec_module(module):
            run(module)
            if usual := getattr(getattr(module, "FastPath", None), "children", None):
                module.FastPath.children = lambda path: names_in(path.root) or usual(path)
        loader.exec_module = exec_module
    def find_spec(finder, name, target=None, usual=FileFinder.find_spec):
        spec = usual(finder, name, target)
        if spec is None and name not in getattr(sys, "stdlib_module_names", ()):
            if not finder.path.startswith((sys.prefix + "/lib/", sys.base_prefix + "/lib/")):
                missed = os.path.join(finder.path, name.rpartition(".")[2])
                os.access(missed, os.F_OK), os.access(missed + ".py", os.F_OK)
        elif spec and spec.loader and name in ("importlib.metadata", "importlib_metadata"):
            adapt_metadata(spec.loader, spec.loader.exec_module)
        return spec
    FileFinder._fill_cache, FileFinder.find_spec = fill_cache, find_spec
if "NBGATE_STAGED" in os.environ:
    import _signal
    def enter_new_view(*_):
        try:
            folder = os.open(".", os.O_DIRECTORY | os.O_DSYNC)
        except OSError:
            return
        os.fchdir(folder)
        os.close(folder)
    try:
        _signal.signal(_signal.SIGCONT, enter_new_view)
        _signal.siginterrupt(_signal.SIGCONT, False)
    except ValueError:
        pass
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
"""


@lru_cache(maxsize=16)
def sitecustomize(interpreter: Interpreter) -> str:
    paths = list(interpreter.import_paths)
    own = (n for n, p in enumerate(paths) if any(map(Path(p).is_relative_to, interpreter.prefixes)))
    first = next(own, 0)
    prefix = os.path.realpath(interpreter.prefixes[0])
    prefixes = tuple(os.path.join(each, "lib", "") for each in interpreter.prefixes)
    early, late = paths[:first], paths[first:]
    return _SITECUSTOMIZE.format(prefix=prefix, prefixes=prefixes, early=early, late=late)
