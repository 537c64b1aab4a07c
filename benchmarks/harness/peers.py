"""Install rivals from their registries into a folder that is thrown away, and talk to them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness.race import Turn

RIVALS = Path(__file__).parents[1] / "rivals"
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


@contextmanager
def throwaway() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="peers-") as folder:
        yield Path(folder).resolve()


def from_pypi(folder: Path, *packages: str) -> Path:
    """Returns the folder to import them from."""
    uv = shutil.which("uv", path=os.pathsep.join([f"{sys.prefix}/bin", *os.get_exec_path()]))
    pip = [sys.executable, "-m", "pip", "install"]
    install = [uv, "pip", "install", "--compile-bytecode", "--python", sys.executable]
    target = ["--quiet", "--target", str(folder / "python")]
    subprocess.run([*(install if uv else pip), *target, *packages], check=True)
    return folder / "python"


def from_conda_forge(folder: Path, *packages: str) -> Path:
    """Returns the folder that holds their programs."""
    manager = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if manager is None:
        sys.exit(f"Installing {', '.join(packages)} takes micromamba, mamba or conda on PATH.")
    create = [manager, "create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]
    subprocess.run([*create, "--prefix", folder / "programs", *packages], check=True)
    return folder / "programs" / "bin"


def from_npm(folder: Path, env: Mapping[str, str], *packages: str) -> Path:
    """Returns their `node_modules`."""
    quiet = ["--silent", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]
    subprocess.run(["npm", "install", *quiet, "--prefix", folder, *packages], env=env, check=True)
    return folder / "node_modules"


@contextmanager
def warm(
    argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str], times: int
) -> Iterator[Turn]:
    """A rival that stays up. Given a number on a line, it answers with that many times, as JSON."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=cwd, env={**env, **NO_TELEMETRY}, text=True, **pipes) as rival:

        def turn() -> list[float]:
            print(times, file=rival.stdin, flush=True)
            return list(json.loads(rival.stdout.readline()))

        yield turn
