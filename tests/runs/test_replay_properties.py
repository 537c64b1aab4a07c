"""Random named runs, entered again after a random file has changed, against direct runs."""

import contextlib
import io
import random
import shutil
import subprocess
from dataclasses import dataclass

import duckdb
import pytest

import nbgate
from tests.support.workspace_harness import WAYS

RAW = ("a.csv", "b.csv", "parts/1.csv", "parts/2.csv", "idle.csv")
SCRIPT = """
import sys, factor
rows = open(sys.argv[1]).read().split()[1:]
print("x", *(int(row) * factor.N for row in rows), sep="\\n", file=open(sys.argv[2], "w"))
"""


@dataclass
class Step:
    tool: str
    text: str
    roots: set
    """The raw files that it depends on, at any distance."""
    writes: str = ""

    @property
    def call(self):
        return self.tool, {
            {"shell": "command", "python": "code", "sql": "query"}[self.tool]: self.text
        }


def random_steps(rng):
    """Each effect writes a file of its own, or appends to one that nothing reads."""
    files, variables, steps = {name: {name} for name in RAW[:2]}, {}, []
    for n in range(rng.randint(4, 7)):
        source, out = rng.choice(sorted(files)), f"out/{n}.csv"
        roots, parts = files[source], {"parts/1.csv", "parts/2.csv", "parts/3.csv"}
        load = f"v{n} = [int(row) for row in open('{source}').read().split()[1:]]"
        choices = [
            Step("shell", f"cat {source} # {n}", roots),
            Step("shell", f"(echo x; tail -n +2 {source} | sort) > {out}", roots, out),
            Step("shell", f"cat {source} >> logs/{n}", roots, f"logs/{n}"),
            Step("shell", f"python s.py {source} {out}", roots | {"factor.py"}, out),
            Step("shell", f"(echo x; tail -qn +2 parts/*) > {out}", parts, out),
            Step(
                "shell",
                f"(cat {source}; if [ -e flag ]; then echo 0; fi) > {out}",
                roots | {"flag"},
                out,
            ),
            Step("sql", f"COPY (SELECT x + {n} AS x FROM '{source}') TO '{out}'", roots, out),
            Step("sql", f"COPY (FROM 'parts/*.csv' ORDER BY x) TO '{out}'", parts, out),
            *[Step("python", load, roots)] * 3,
        ]
        for name in rng.sample(sorted(variables), min(1, len(variables))):
            save = f"with open('{out}', 'w') as f{n}: print('x', *{name}, sep='\\n', file=f{n})"
            choices += [
                Step("python", f"{name}.append({n})\n{save}", variables[name], out),
                Step("python", f"{name} = [v * 2 for v in {name}]\n{save}", variables[name], out),
                Step("python", f"print(sum({name}), {n})", variables[name]),
            ] * 3
        steps.append(step := rng.choice(choices))
        if step.writes == out:
            files[out] = step.roots
        if step.text == load:
            variables[f"v{n}"] = roots
    return [*steps, *(Step("python", f"print({name})", variables[name]) for name in variables)]


def directly(steps, folder):
    """What each step prints, with no nbgate."""
    printed, namespace = [], {}
    with contextlib.chdir(folder):
        for step in steps:
            with contextlib.redirect_stdout(output := io.StringIO()):
                if step.tool == "shell":
                    print(subprocess.check_output(["bash", "-c", step.text], text=True), end="")
                elif step.tool == "sql":
                    duckdb.connect().execute(step.text)
                else:
                    exec(step.text, namespace)
            printed.append(output.getvalue())
    return printed


def entered(steps):
    with nbgate.run("job"):
        return [nbgate.invoke(*step.call) for step in steps]


def made(folder):
    return {
        p.name + p.parent.name: p.read_text()
        for n in ("out", "logs")
        for p in (folder / n).iterdir()
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_run_that_is_entered_again_matches_a_direct_run_or_asks(kernel, tmp_path, seed):
    rng = random.Random(seed)
    backend, method = list(WAYS.values())[seed % len(WAYS)]
    kernel.configure(f'sandbox.backend = "{backend}"\nchanges.method = "{method}"', mode="auto")
    for name in RAW:
        kernel.put(name, f"x\n{rng.randint(1, 9)}\n{rng.randint(1, 9)}\n")
    kernel.put("s.py", SCRIPT)
    kernel.put("factor.py", "N = 3")
    for name in ("out", "logs"):
        (kernel.root / name).mkdir()
    steps, first, fresh = random_steps(rng), tmp_path / "first", tmp_path / "fresh"
    shutil.copytree(kernel.root, first)
    shutil.copytree(kernel.root, fresh)
    assert [r.stdout for r in entered(steps)] == directly(steps, first)
    assert made(kernel.root) == made(first)

    # Any file that a step depends on, any other, or none.
    used = sorted(set().union(*(step.roots for step in steps)))
    changed = rng.choice([*used, *used, "idle.csv", "notes.txt", "flag", None])
    for folder in (kernel.root, fresh) if changed else ():
        (folder / changed).write_text("N = 50" if changed == "factor.py" else "x\n10\n20\n30\n")
    expected = directly(steps, fresh)
    results = entered(steps)
    if changed not in used:
        assert [r.status for r in results] == ["ok"] * len(steps), [r.text for r in results]
    asked = [
        step for step, result in zip(steps, results, strict=True) if result.decider == "headless"
    ]
    for step, result, printed in zip(steps, results, expected, strict=True):
        # What follows an unanswered card works on what that step left the first time.
        is_upstream_stale = any(changed in other.roots & step.roots for other in asked)
        if result.ok and not is_upstream_stale:
            assert result.stdout == printed, step
        if result.ok and step.writes:
            assert result.replayed, step
            if not is_upstream_stale:
                assert kernel.read(step.writes) == (fresh / step.writes).read_text(), step
    assert made(kernel.root) == made(first), "an effect was repeated with nobody asked"

    # With every card approved, the run catches up with the direct one. An append was warned of.
    with kernel.approving():
        results = entered(steps)
    assert [r.stdout for r in results] == expected, [r.text for r in results]
    outputs = [step.writes for step in steps if step.writes.startswith("out/")]
    assert [kernel.read(name) for name in outputs] == [(fresh / n).read_text() for n in outputs]
    before = made(kernel.root)
    assert [(r.status, r.stdout) for r in entered(steps)] == [("ok", text) for text in expected]
    assert made(kernel.root) == before
