"""Time a decision beside cedarpy and pycasbin's FastEnforcer, on the same path-prefix rules.

The peers are installed into a temporary folder for the run. Each rule allows or denies one tool
below one folder; a deny wins, and what no rule allows is not allowed. Every request has a path of
its own, the engines take turns, and they must all give the same answers. Each engine gets rules
that are parsed beforehand and requests that are built beforehand.

"nbgate" is `Policy.judge`, which also checks protected paths and words its reasons. "whole call"
adds what the peers do not do: finding the workspace, checking the policy files for changes and
resolving the path's links.
"""

import argparse
import os
import platform
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.peers import from_pypi
from nbgate.core.call import Call, Caller, Interpreter
from nbgate.core.enums import Decision, Effect, Risk
from nbgate.core.governance import Governance
from nbgate.core.tool import ToolSpec
from nbgate.policy import Places, Policies

PEERS = ("cedarpy", "pycasbin")
TOOLS = ("write_file", "edit_file", "shell", "python", "git_commit")
TARGETS = {10: 1, 1_000: None, 10_000: 50}
"""By the number of rules, how many times faster than the faster peer nbgate is meant to be."""

CASBIN_MODEL = """
[request_definition]
r = tool, path
[policy_definition]
p = tool, path, eft
[policy_effect]
e = some(where (p.eft == allow)) && !some(where (p.eft == deny))
[matchers]
m = r.tool == p.tool && keyMatch(r.path, p.path)
"""


class Rule(NamedTuple):
    tool: str
    folder: str
    allows: bool


Engine = Callable[[str, str], Callable[[], bool]]
"""Given a tool and a path, builds the request and returns the step to time."""


def make_rules(count: int) -> Iterator[Rule]:
    for n in range(count):
        if n % 5 == 4:
            yield Rule(TOOLS[(n - 1) % len(TOOLS)], f"data/p{n - 1}/raw", allows=False)
        else:
            yield Rule(TOOLS[n % len(TOOLS)], f"data/p{n}", allows=True)


def make_request(rules: list[Rule], serial: int, chance: random.Random) -> tuple[str, str]:
    rule = chance.choice(rules)
    tool = rule.tool if chance.random() < 0.8 else chance.choice(TOOLS)
    folder = rule.folder if chance.random() < 0.9 else "elsewhere"
    return tool, f"{folder}/{serial}.csv"


def cedar(rules: list[Rule]) -> Engine:
    import cedarpy

    policies = cedarpy.PolicySet.from_str(
        "\n".join(
            f'{"permit" if r.allows else "forbid"}(principal, action == Action::"{r.tool}", '
            f'resource) when {{ context.path like "{r.folder}/*" }};'
            for r in rules
        )
    )
    entities = cedarpy.Entities.from_json_str("[]")

    def prepare(tool: str, path: str) -> Callable[[], bool]:
        request = {
            "principal": 'Agent::"a"',
            "action": f'Action::"{tool}"',
            "resource": 'Workspace::"w"',
            "context": {"path": path},
        }
        return lambda: cedarpy.is_authorized(request, policies, entities).allowed

    return prepare


def casbin(rules: list[Rule], folder: Path) -> Engine:
    from casbin import FastEnforcer

    model, table = folder / "model.conf", folder / "policy.csv"
    model.write_text(CASBIN_MODEL)
    rows = (f"p, {r.tool}, {r.folder}/*, {'allow' if r.allows else 'deny'}" for r in rules)
    table.write_text("\n".join(rows))
    enforcer = FastEnforcer(str(model), str(table), cache_key_order=[0])
    return lambda tool, path: partial(enforcer.enforce, tool, path)


def nbgate(rules: list[Rule], folder: Path, policies: Policies) -> dict[str, Engine]:
    (folder / "project/.git").mkdir(parents=True)
    (folder / "nbgate").mkdir()
    (folder / "nbgate/nbgate.toml").write_text(
        "".join(
            f'[[rule]]\ndecision = "{"allow" if r.allows else "deny"}"\n'
            f'tool = "{r.tool}"\nwrites = "{r.folder}/**"\n'
            for r in rules
        )
    )
    python = Interpreter(executable=sys.executable, prefixes=(sys.prefix,), import_paths=())
    start = str(folder / "project")
    caller, stored = Caller(id="k", start=start, cwd=start, interpreter=python), Governance()
    loaded = policies.load(caller, stored)

    def prepare(tool: str, path: str, *, whole: bool) -> Callable[[], bool]:
        effect = Effect.IDEMPOTENT_WRITE
        spec = ToolSpec(name=tool, description="", input_schema={}, risk=Risk.L1, effect=effect)
        call = Call(call_id="c", run_id="r", trace_id="t", tool=tool, arguments={}, caller=caller)
        actions = [loaded.writing(path)]

        def whole_call() -> bool:
            policy = policies.load(caller, stored)
            return policy.judge(call, spec, [policy.writing(path)]).decision is Decision.ALLOW

        if whole:
            return whole_call
        return lambda: loaded.judge(call, spec, actions).decision is Decision.ALLOW

    return {"nbgate": partial(prepare, whole=False), "whole call": partial(prepare, whole=True)}


def race(engines: dict[str, Engine], rules: list[Rule], rounds: int) -> dict[str, float]:
    """Each engine's median time for a decision, in microseconds."""
    chance = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in engines}
    seen = set()
    for turn in range(rounds):
        requests = [make_request(rules, turn * 50 + n, chance) for n in range(50)]
        answers = {}
        for name in chance.sample(list(engines), len(engines)):
            steps = [engines[name](*request) for request in requests]
            started = time.perf_counter()
            answers[name] = tuple(step() for step in steps)
            times[name].append((time.perf_counter() - started) / len(steps) * 1e6)
        if len(set(answers.values())) > 1:
            sys.exit(f"The engines disagree on {requests}: {answers}")
        seen.update(answers["nbgate"])
    if seen != {True, False}:
        sys.exit("Every request got the same answer, so agreement shows nothing.")
    return {name: statistics.median(values) for name, values in times.items()}


def measure(count: int, folder: Path, rounds: int) -> dict[str, float]:
    rules = list(make_rules(count))
    places = Places(operator=(), user=folder / "nbgate", home=folder, private=())
    with closing(Policies(places, on_change=lambda change: None)) as policies:
        engines = nbgate(rules, folder, policies)
        engines |= {"cedarpy": cedar(rules), "pycasbin": casbin(rules, folder)}
        return race(engines, rules, rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description="Time a decision beside cedarpy and pycasbin.")
    parser.add_argument("--rounds", type=int, default=15, help="turns of 50 requests each")
    rounds = parser.parse_args().rounds
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        sys.path.append(str(from_pypi(Path(scratch), *PEERS)))
        versions = ", ".join(f"{peer} {metadata.version(peer)}" for peer in PEERS)
        print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {versions}; µs\n")
        print("| Rules | nbgate | whole call | cedarpy | pycasbin | Times faster | Target |")
        print("|--:|--:|--:|--:|--:|--:|--:|")
        for count, target in TARGETS.items():
            times = measure(count, Path(scratch, str(count)), rounds)
            lead = min(times[peer] for peer in PEERS) / times["nbgate"]
            missed |= target is not None and lead < target
            cells = " | ".join(f"{value:,.0f}" for value in times.values())
            print(f"| {count:,} | {cells} | {lead:.1f} | {target or ''} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
