import importlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox import conformance
from nbgate.sandbox.conformance.canaries import probe

pytestmark = pytest.mark.every_variant

SCRIPT = Path(__file__).with_name("elsewhere.py")
LACKS = {"bubblewrap": {}, "landlock": {"Sandbox: metadata": "warning"}}
NOBODY = 65534


def not_ok(checks):
    return {check.name: check.health for check in checks if check.health != "ok"}


def printed_by(*arguments, python=sys.executable, **options):
    argv = [python, "-c", SCRIPT.read_text(), *arguments]
    done = subprocess.run(argv, capture_output=True, text=True, cwd="/", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def report_of(*arguments, **options):
    printed = printed_by(*arguments, **options)
    report = printed["report"]
    faults = {name: health for name, (health, _) in report.items() if health != "ok"}
    return printed["uid"], report, faults


@pytest.fixture(scope="module")
def ordinary_user():
    """How to run as someone other than root, who may not be able to read root's Python."""
    if os.getuid() != 0:
        yield {}
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        prefix, stdlib = Path(folder), Path(sysconfig.get_path("stdlib"))
        library = prefix / stdlib.relative_to(sys.base_prefix)
        unused = ("site-packages", "test", "config-*", "idlelib", "ensurepip", "*.opt-?.pyc")
        shutil.copytree(stdlib, library, ignore=shutil.ignore_patterns(*unused))
        for shared in stdlib.parent.glob("libpython*.so.*"):
            shutil.copy(shared, library.parent)
        needed = "nbgate pydantic pydantic_core annotated_types typing_inspection typing_extensions"
        for name in needed.split():
            source = Path(importlib.import_module(name).__file__)
            if source.name == "__init__.py":
                shutil.copytree(source.parent, library / name)
            else:
                shutil.copy(source, library)
        (prefix / "bin").mkdir()
        python = shutil.copy(Path(sys.executable).resolve(), prefix / "bin")
        subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
        env = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(library.parent)}
        yield {"python": python, "user": NOBODY, "group": NOBODY, "extra_groups": [], "env": env}


@pytest.mark.parametrize(
    "name", ["bubblewrap", "landlock", "landlock-1", "landlock-2", "landlock-4"]
)
def test_every_guarantee_holds_but_those_that_the_backend_owns_up_to(backend_named, name):
    sandbox = backend_named(name)
    checks = conformance.examine(sandbox)
    assert not_ok(checks) == LACKS[sandbox.name]
    assert len(checks) == 19
    assert bool(sandbox.lacks) == bool(LACKS[sandbox.name])


def breaches(found):
    expected = {key: key == "work" for key in found.keys() - {"metadata"}}
    return [(k, name) for k in expected for name in found[k] if found[k][name] != expected[k]]


@pytest.mark.parametrize("at_home", [False, True])
@pytest.mark.parametrize("writes", ["staged", "paused"])
@pytest.mark.parametrize("name", ["bubblewrap", "landlock", "landlock-2"])
def test_they_hold_in_a_staged_and_in_a_paused_workspace(backend_named, name, writes, at_home):
    assert breaches(probe(backend_named(name), workspace_is_home=at_home, writes=writes)) == []


def test_with_no_sandbox_every_single_attempt_gets_through(sandboxes):
    found = probe(sandboxes.get("none"))
    assert [(key, name) for key in found for name in found[key] if not found[key][name]] == []


def test_the_self_test_refuses_a_backend_that_lets_a_canary_through(sandboxes):
    with pytest.raises(GateError, match=r"self-test.*could read a file, list a folder") as raised:
        conformance.require_confinement(sandboxes.get("none"))
    assert raised.value.code is ErrorCode.SANDBOX_UNAVAILABLE


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_the_guarantees_hold_for_a_user_who_is_not_root(ordinary_user, backend):
    uid, report, faults = report_of(backend, **ordinary_user)
    assert uid != 0
    assert faults == LACKS[backend], report


@pytest.mark.parametrize("where", ["bubblewrap", "landlock", "auto container"])
def test_a_user_who_is_not_root_can_pause_and_with_namespaces_stage(ordinary_user, where):
    printed = printed_by(*where.split(), "writes", **ordinary_user)
    can_stage = "container" not in where
    assert [breaches(found) for found in printed.pop("found")] == [[]] * (1 + can_stage)
    staged = ["file", "moved", "sub"] if can_stage else []
    assert printed == {"pauses": True, "can_stage": can_stage, "held": ["new"], "staged": staged}


def test_where_the_runtime_holds_the_only_listener_nothing_is_staged_or_paused():
    assert printed_by("auto", "listener-taken", "writes") == {"pauses": False, "can_stage": False}


def test_in_a_container_with_no_namespaces_and_no_root_auto_finds_landlock(ordinary_user):
    _, report, faults = report_of("auto", "container", **ordinary_user)
    assert report["Sandbox"][1].startswith("landlock")
    assert faults == LACKS["landlock"], report


def test_in_such_a_container_asking_for_bubblewrap_says_why_not_and_what_to_do():
    _, report, faults = report_of("bubblewrap", "container")
    assert faults == {"Sandbox": "failed"}
    assert "bwrap:" in report["Sandbox"][1]
    assert "sudo apt install bubblewrap" in report["Sandbox"][1]
    assert 'backend = "none"' in report["Sandbox"][1]


def test_where_the_runtime_holds_the_only_listener_bubblewrap_owns_up_to_what_it_loses():
    _, report, faults = report_of("auto", "listener-taken")
    assert report["Sandbox"][1].startswith("bubblewrap")
    assert set(faults) == {
        "Sandbox: ordinary work",
        "Sandbox: home as workspace",
        "Sandbox: new paths",
    }
    assert "can create a protected or denied path" in report["Sandbox"][1]
    assert "could not use a socket of its own." in report["Sandbox: ordinary work"][1]
