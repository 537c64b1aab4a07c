"""Parse untrusted files in a sandbox that holds only them, the kernel's Python and nbgate."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from nbgate.core.call import Interpreter
from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode
from nbgate.sandbox import Confinement
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.collect import collect

MEMORY_MB = 4_096
"""Unless policy sets `memory_mb`."""

_PACKAGE = Path(__file__).resolve().parents[2]
# The worker must be the gate's own version. Its packages' __init__ files are skipped, since they
# may import pydantic.
# It has nothing to roll back, so an interrupt may end it even in the middle of a parser.
_START = """\
import _signal, sys
_signal.signal(_signal.SIGINT, _signal.SIG_DFL)
sys.path += sys.argv[2:]
for name, folder in (("nbgate", ""), ("nbgate.{package}", "/{package}")):
    sys.modules[name] = package = type(sys)(name)
    package.__path__ = [sys.argv[1] + folder]
from {module} import main
main()
"""
# These make glibc reuse freed arrays' memory, since page faults cost as much as the parsing.
# Arrow's own allocator would share none of it.
WORKER_ENV = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "OPENBLAS_NUM_THREADS": "1",
}
_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg", "Python")
_MAX_OUTPUT = 32 * 2**20
_KILLED = 137


def run_worker(
    module: str,
    tasks: list[dict[str, Any]],
    plan_context: PlanContext,
    until: Cancellation,
    seconds: float,
    output: int | None = None,
) -> tuple[list[bytes], str]:
    """Run `module.main()` on the tasks. Returns its output lines, and why a task may lack one.

    It gets the tasks as descriptor 3, and `output` as descriptor 4.
    """
    settings, interpreter = plan_context.policy.sandbox, plan_context.call.caller.table_python
    sandbox = plan_context.sandbox()
    if not sandbox.confined:
        return [], 'files are parsed only in a sandbox, and policy sets backend = "none"'
    python, libraries = os.path.realpath(interpreter.executable), _libraries(interpreter)
    own = [f"{prefix}/{part}" for prefix in interpreter.prefixes for part in _PARTS]
    files = [task[side] for task in tasks for side in ("before", "after") if task[side]]
    files += [path for task in tasks for path in task.get("readable", ())]
    readable = dict.fromkeys(Path(p).resolve() for p in (python, *own, *libraries, *files))
    memory_mb = settings.memory_mb or MEMORY_MB
    confinement = Confinement(
        cwd=_PACKAGE,
        env=WORKER_ENV
        | {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
        readable=(_PACKAGE, *readable),
        links={Path(p): Path(p).resolve() for p in interpreter.prefixes if os.path.islink(p)},
        memory_mb=memory_mb,
    )
    argv = worker_command(python, module, libraries)
    with tempfile.TemporaryFile() as file:
        file.write(json.dumps(tasks).encode())
        file.seek(0)
        passed = [file.fileno(), *([] if output is None else [output])]
        with sandbox.start(argv, confinement, pass_fds=passed) as process:
            ended = collect(process, until, seconds, _MAX_OUTPUT)
    if ended.stopped is ErrorCode.TIMEOUT:
        why = f"it took over {seconds:g} s"
    elif ended.stopped:
        why = "it was stopped before it was ready"
    elif ended.exit_code == _KILLED:
        why = f"it needs over {memory_mb:,} MB of memory (memory_mb under [sandbox])"
    elif ended.exit_code:
        why = f"its parser ended with code {ended.exit_code}"
    else:
        why = "its parser gave no valid answer"
    return ended.stdout.splitlines(), why


def worker_command(python: str, module: str, libraries: list[str]) -> list[str]:
    start = _START.format(module=module, package=module.split(".")[1])
    return [python, "-ISB", "-X", "utf8", "-c", start, str(_PACKAGE), *libraries]


def _libraries(interpreter: Interpreter) -> list[str]:
    """Installed packages only. An agent could put a `pyarrow.py` into the other folders."""
    paths = interpreter.import_paths
    return [os.path.realpath(p) for p in paths if p.endswith(("/site-packages", "/dist-packages"))]
