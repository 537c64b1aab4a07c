import fcntl
import py_compile
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from nbgate.core.errors import ErrorCode
from tests.support.site import PAUSE

# A child that leaves the process group, and holds a lock for as long as it lives.
LINGERING = "setsid flock lock sh -c 'echo started; exec sleep 600' & sleep 600"


def output(project, command, **arguments):
    assert project.text("shell", command=command, **arguments) == "Exit code 0.", (
        project.last.stderr
    )
    return project.last.stdout


def test_streams_and_the_exit_code_are_passed_on(project):
    result = project.run("shell", command="echo out; echo err >&2; echo é > made; exit 3")
    assert (project.said, result.error_code, result.exit_code) == ("Exit code 3.", "tool_failed", 3)
    assert (project.last.stdout, project.last.stderr) == ("out\n", "err\n")
    assert (project.root / "made").read_text() == "é\n"


def test_output_arrives_while_the_program_runs(project):
    project.configure(PAUSE)
    script = "import os, time\nprint('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    command = f'python -c "{script}"'
    assert project.run("shell", lambda _: project.put("go"), command=command, timeout=60).ok


def test_no_output_is_lost_at_the_end(project):
    result = project.run("shell", command="head -c 3000000 /dev/zero; cat")
    assert (result.ok, result.exit_code, result.stderr) == (True, 0, "")
    assert Path(result.artifacts[0].path).read_bytes() == bytes(3_000_000)


@pytest.mark.parametrize("error", [ErrorCode.TIMEOUT, ErrorCode.CANCELLED])
def test_stopping_kills_the_whole_tree_and_keeps_the_output(project, error):
    project.put("lock", "")
    if error is ErrorCode.TIMEOUT:
        result = project.run("shell", command=LINGERING, timeout=2)
        assert "`timeout`" in project.said
    else:
        result = project.run(
            "shell", lambda pending: pending.job.cancel("interrupt"), command=LINGERING
        )
    assert (result.error_code, project.last.stdout) == (error, "started\n")
    with (project.root / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_program_that_never_stops_writing_still_times_out(project):
    project.configure("[sandbox]\ntimeout_seconds = 0.3\n")
    assert project.run("shell", command="yes").error_code is ErrorCode.TIMEOUT


def test_a_command_longer_than_an_argument_may_be_runs(project):
    assert output(project, f"wc -c <<'E'\n{'x' * 300_000}\nE\ncat") == "300001\n"


def test_the_environment_holds_only_what_policy_names(project, monkeypatch):
    monkeypatch.setenv("API_KEY", "secret")
    monkeypatch.setenv("REGION", "north")
    project.configure('[sandbox]\nenv = ["REGION"]\n')
    assert (
        output(project, 'x=é; echo "$API_KEY/$REGION/${#x}/$HOME"') == f"/north/1/{project.home}\n"
    )


def test_both_names_of_python_are_the_kernels_and_import_what_it_imports(project):
    venv = project.top / "other env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (venv / "bin/python").rename(venv / "bin/kernel")
    extra = project.put(project.top / "extra/mine.py", "name = 'mine'").parent
    project.put(extra / "json.py", "raise SystemExit('the standard library comes first')")
    project.interpreter = project.interpreter.model_copy(
        update={
            "executable": str(venv / "bin/kernel"),
            "prefixes": (str(venv), sys.base_prefix),
            "import_paths": (str(venv / "lib"), str(extra)),
        }
    )
    script = "import json, mine, sys; print(sys.prefix, mine.name)"
    both = f'python -c "{script}"; python3 -c "{script}"'
    assert output(project, both) == f"{venv} mine\n" * 2


def test_git_knows_the_user_and_a_repositorys_own_identity_wins(project, monkeypatch):
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    settings = '[user]\nname = Zoë \\"Z\\"\nemail = zoe@example.org\n[http]\nextraHeader = secret\n'
    project.put(project.home / ".gitconfig", settings)
    listed = output(
        project, "git init -q r; cd r; git config user.email r@example.org; git config -l"
    )
    assert 'user.name=Zoë "Z"' in listed
    assert listed.index("zoe@example.org") < listed.index("r@example.org")
    assert "secret" not in listed


def test_actions_are_the_commands_the_redirects_and_the_paths_asked_for(project):
    plan = project.plan("shell", command="sort <i | uniq", read=[str(project.outside)], write=["o"])
    assert [(action.kind, action.subject) for action in plan.actions] == [
        ("command", "sort"),
        ("read", f"{project.root}/i"),
        ("command", "uniq"),
        ("read", str(project.outside)),
        ("write", f"{project.root}/o"),
    ]


def test_only_read_and_write_widen_the_sandbox(project):
    file = project.put(project.outside / "a", "far")
    for command in (f"cat {file}", f"cat < {file}"):
        assert f'add read=["{file}"]' in project.text("shell", command=command)
    assert output(project, f"cat {file}", read=[str(file)]) == "far"
    change = f"echo near > {file}"
    assert f'add write=["{file}"]' in project.text("shell", command=change, read=[str(file)])
    assert file.read_text() == "far"
    output(project, change, write=[str(file)])
    assert file.read_text() == "near\n"


def test_a_redirect_that_is_not_kept_is_reported(project):
    assert 'To keep it, add write=["~/note"]' in project.text("shell", command="echo 1 > ../note")
    assert not (project.home / "note").exists()


def test_a_path_in_write_need_not_exist(project):
    file, folder = project.outside / "new/a.csv", project.outside / "v1.0"
    output(project, f"echo 1 | tee {file} {folder}/b", write=[str(file), f"{folder}/"])
    assert (file.read_text(), (folder / "b").read_text()) == ("1\n", "1\n")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("cat .env", "Policy hides .env"),
        ("python -c \"open('raw/a b', 'w')\" 2>&1", "Policy keeps raw/a b read-only"),
        ("touch .git/hooks/a", "hooks and config in .git are protected"),
        ("rm -r raw", "Policy keeps raw"),
        ("echo 'curl: (6) Could not resolve host: example.org' >&2; exit 6", "no network"),
        ("echo 'RuntimeError: No CUDA GPUs are available' >&2; exit 1", "`gpu = true`"),
    ],
)
def test_what_the_sandbox_blocked_is_named(project, request, command, said):
    if "raw" in command:
        request.getfixturevalue("direct")
    project.rule("deny", "writes", "raw/**")
    project.put(".env", "secret")
    file = project.put("raw/a b", "kept")
    assert said in project.text("shell", command=command)
    assert "secret" not in project.last.stdout
    assert file.read_text() == "kept"


@pytest.mark.parametrize(
    ("decision", "said"), [("deny", "denies `write raw/a`"), ("ask", 'again with write=["raw/a"]')]
)
@pytest.mark.usefixtures("direct")
def test_a_guarded_path_is_told_with_its_rule_or_the_way_to_ask(project, decision, said):
    project.rule(decision, "writes", "raw/**")
    project.put("raw/a", "kept")
    assert said in project.text("shell", command="tee raw/a")


@pytest.mark.parametrize("command", ["cat missing", "ls /usr/missing", "cat $TMPDIR/missing"])
def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(project, command):
    assert project.text("shell", command=command).count(".") == 1


def test_with_no_sandbox_the_card_is_warned(project):
    project.configure('[sandbox]\nbackend = "none"\n')
    assert "not sandboxed" in project.plan("shell", command="true").warnings()[0]
    assert output(project, "echo ran") == "ran\n"


def test_a_sandbox_that_cannot_work_refuses_before_anyone_is_asked(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.outside))
    project.configure('[sandbox]\nbackend = "bubblewrap"\n')
    text = project.failure("shell", ErrorCode.SANDBOX_UNAVAILABLE, command="true")
    assert "install bubblewrap" in text
    assert project.cards == 0


@pytest.fixture(params=["bubblewrap", "landlock"])
def either(project, request):
    project.configure(f'sandbox.backend = "{request.param}"')
    return project


def test_a_direct_connection_is_pointed_to_the_proxy(either):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        for command in (
            f"curl -sS --noproxy '*' http://127.0.0.1:{address[1]}",
            f'python -Sc "import socket; socket.create_connection({address})"',
        ):
            assert "no network but the HTTP proxy" in either.text("shell", command=command)


def test_a_look_for_the_gpu_names_the_setting(either):
    assert "`gpu = true`" in either.text("shell", command="nvidia-smi")


def test_a_file_in_the_home_folder_is_named_as_the_user_knows_it(either):
    either.put(either.home / "a.csv")
    assert 'add read=["~/a.csv"]' in either.text("shell", command="cat ~/a.csv")


def test_a_folder_named_like_the_sandboxs_own_is_outside_like_any_other(project):
    file = project.put(project.outside / "nbgate-old/tmp/a")
    assert f'add read=["{file}"]' in project.text("shell", command=f"cat {file}")


def test_where_a_new_script_cannot_start_the_result_says_what_works(project):
    project.configure('sandbox.backend = "landlock"')
    project.put(".env")
    command = "printf '#!/bin/sh\\necho ran' > run.sh; chmod +x run.sh; ./run.sh"
    assert "only from the next call" in project.text("shell", command=command)
    assert output(project, "./run.sh") == "ran\n"


def test_bytecode_that_the_environment_lacks_is_kept_for_plain_calls_alone(either):
    venv = either.top / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = next(venv.glob("lib/*/site-packages"))
    either.put(packages / "bare.py", "")
    compiled = py_compile.compile(either.put(packages / "compiled.py", ""))
    either.interpreter = either.interpreter.model_copy(
        update={
            "executable": str(venv / "bin/python"),
            "prefixes": (str(venv), sys.base_prefix),
            "import_paths": (str(packages),),
        }
    )
    command = "python -vc 'import bare, compiled' 2>&1 | grep 'code object from'"
    output(either, command)
    loaded = output(either, command)
    assert (
        f"{either.services.workspaces.cache_of(either.root)}/programs/bytecode{packages}/__pycache__/bare."
        in loaded
    )
    assert f"from '{compiled}'" in loaded
    assert "/bytecode/" not in output(either, command, read=[str(either.outside)])


@pytest.mark.parametrize(
    ("tool", "code"),
    [
        ("shell", "mkdir ~/old ~/.tool; mv a.csv ~/old/; touch ~/.tool/x /tmp/scratch"),
        ("python", "import os, shutil; shutil.move('a.csv', os.path.expanduser('~/old'))"),
    ],
)
def test_a_file_that_is_moved_to_the_home_folder_is_reported_as_not_kept(either, tool, code):
    either.put("a.csv")
    call = either.start(tool, **{"command" if tool == "shell" else "code": code})
    assert "What it wrote outside the workspace was not kept: ~/old." in call.asked().warnings
    call.answer(False)
    assert call.result().text.count("To keep it, add") == 1
    assert 'To keep it, add write=["~/old"]' in call.result().text
