"""`shell` running `true` on a staged view, beside other sandboxes that run it in bash.

The rivals judge, stage and journal nothing. `codex sandbox` is the native program, without its Node
wrapper. Each turn ends with a pause, so that no tidying up falls into the next turn's time.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import peers
from benchmarks.harness.race import Table, Turn, race
from benchmarks.harness.rig import Rig, rig

CALLS, GAP = 25, 0.03
TRUE = "call('shell', {'command': f'true {n}'})"
CODEX_CONFIG = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }

[permissions.project.filesystem]
":root" = "read"
%s = "write"
"""
SEES_THE_LATEST = """
for n in range(20):
    time.sleep(0.03 * (n % 2))
    with open("data/latest.txt", "w") as file:
        file.write(str(n))
    assert call("shell", {"command": "cat data/latest.txt"}).stdout == str(n)
assert call("shell", {"command": "echo $NBGATE_STAGED"}).stdout.strip(), "it was not staged"
"""


def program(argv: list[str | Path], cwd: Path, env: dict[str, str], gap: float = 0) -> Turn:
    numbers = itertools.count()

    def run() -> float:
        time.sleep(gap)
        command = [*argv, "bash", "-c", f"true {next(numbers)}"]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=cwd, env=env, input=b"", capture_output=True)
        took = time.perf_counter() - start
        assert done.returncode == 0, done.stderr
        return took

    return lambda: [run() for _ in range(CALLS)]


def then_pause(turn: Turn) -> Turn:
    return lambda: (turn(), time.sleep(0.3))[0]


def version(package: Path) -> str:
    return str(json.loads((package / "package.json").read_text())["version"])


def back_to_back(ours: Rig, folder: Path, work: Path, table: Table, rounds: int) -> None:
    programs = peers.from_conda_forge(folder, "nodejs=22", "ripgrep", "socat")
    path = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    packages = ("@openai/codex", "@anthropic-ai/sandbox-runtime")
    modules = peers.from_npm(folder, os.environ | path, *packages)
    (home := folder / "home").mkdir()
    (home / "config.toml").write_text(CODEX_CONFIG % json.dumps(str(work)))
    env = {**path, **peers.NO_TELEMETRY, "HOME": str(home), "CODEX_HOME": str(home)}
    codex = next(modules.glob("@openai/codex-linux-*/vendor/*/bin/codex"))
    library = modules / packages[1]
    node = ["node", peers.RIVALS / "sandbox_runtime.mjs", library / "dist/index.js"]
    with peers.warm(node, work, env, CALLS) as runtime:
        turns = {
            "ours": ours.turn(TRUE, CALLS),
            f"`codex sandbox` {version(modules / packages[0])}": program(
                [codex, "sandbox", "-P", "project", "-C", work, "--"], work, env
            ),
            f"warm sandbox-runtime {version(library)}": runtime,
        }
        times = race({name: then_pause(turn) for name, turn in turns.items()}, rounds)
    we = times.pop("ours")
    for name, they in times.items():
        table.row("`shell` running `true`, back to back", we, name, they)


def apart(ours: Rig, work: Path, table: Table, rounds: int) -> None:
    bwrap = shutil.which("bwrap") or sys.exit("bubblewrap is not installed.")
    name = subprocess.run([bwrap, "--version"], capture_output=True, text=True).stdout.strip()
    plain = [bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/"]
    plain += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", work, work]
    turns = {
        "ours": ours.turn(TRUE, CALLS, GAP),
        name: program(plain, work, {"PATH": os.environ["PATH"]}, GAP),
    }
    times = race({name: then_pause(turn) for name, turn in turns.items()}, rounds)
    table.row("The same, 30 ms apart", times["ours"], f"plain {name}", times[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    with peers.throwaway() as folder, rig(f'sandbox.backend = "{options.backend}"') as ours:
        ours.run(SEES_THE_LATEST)
        work, table = shutil.copytree(ours.site.workspace, folder / "project"), Table()
        back_to_back(ours, folder, work, table, options.rounds)
        apart(ours, work, table, options.rounds)


if __name__ == "__main__":
    main()
