import fcntl
import subprocess
import sys

import pytest

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.words import Stream
from nbgate.sandbox import Sandboxes
from tests.tools.bench import Recorder

# A child that leaves the process group, and holds a lock for as long as it lives.
LINGERING = "setsid flock lock sh -c 'echo started; exec sleep 600' & sleep 600"


def output(bench, command, **arguments):
    outcome = bench.run("shell", command=command, **arguments)
    assert outcome.text == "Exit code 0.", bench.last.stderr
    return bench.last.stdout


def test_streams_and_the_exit_code_are_passed_on(bench):
    outcome = bench.run("shell", command="echo out; echo err >&2; echo é > made; exit 3")
    assert (outcome.text, outcome.error, outcome.exit_code) == ("Exit code 3.", "tool_failed", 3)
    assert (bench.last.stdout, bench.last.stderr) == ("out\n", "err\n")
    assert (bench.root / "made").read_text() == "é\n"


def test_output_arrives_while_the_program_runs(bench):
    script = "import os, time\nprint('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    context = Recorder(lambda _: bench.put("go"))
    assert bench.run("shell", context, command=f'python -c "{script}"', timeout=60).error is None


def test_no_output_is_lost_at_the_end(bench):
    assert len(output(bench, "head -c 3000000 /dev/zero; cat")) == 3_000_000


@pytest.mark.parametrize("error", [ErrorCode.TIMEOUT, ErrorCode.CANCELLED])
def test_stopping_kills_the_whole_tree_and_keeps_the_output(bench, error):
    if error is ErrorCode.TIMEOUT:
        outcome = bench.run("shell", command=LINGERING, timeout=2)
        assert "`timeout`" in outcome.text
    else:
        context = Recorder(lambda recorder: recorder.cancellation.cancel("interrupt"))
        outcome = bench.run("shell", context, command=LINGERING)
    assert (outcome.error, bench.last.stdout) == (error, "started\n")
    with (bench.root / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_program_that_never_stops_writing_still_times_out(bench):
    bench.configure("[sandbox]\ntimeout_seconds = 0.3\n")
    context = Recorder(lambda recorder: recorder.output.update({Stream.STDOUT: b""}))
    assert bench.run("shell", context, command="yes").error is ErrorCode.TIMEOUT


def test_a_command_longer_than_an_argument_may_be_runs(bench):
    assert output(bench, f"wc -c <<'E'\n{'x' * 300_000}\nE\ncat") == "300001\n"


def test_the_environment_holds_only_what_policy_names(bench, monkeypatch):
    monkeypatch.setenv("API_KEY", "secret")
    monkeypatch.setenv("REGION", "north")
    bench.configure('[sandbox]\nenv = ["REGION"]\n')
    assert output(bench, 'x=é; echo "$API_KEY/$REGION/${#x}/$HOME"') == f"/north/1/{bench.home}\n"


def test_both_names_of_python_are_the_kernels_and_import_what_it_imports(bench):
    venv = bench.top / "other env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (venv / "bin/python").rename(venv / "bin/kernel")
    extra = bench.put(bench.top / "extra/mine.py", "name = 'mine'").parent
    bench.put(extra / "json.py", "raise SystemExit('the standard library comes first')")
    bench.interpreter = bench.interpreter.model_copy(
        update={
            "executable": str(venv / "bin/kernel"),
            "prefixes": (str(venv), sys.base_prefix),
            "import_paths": (str(venv / "lib"), str(extra)),
        }
    )
    script = "import json, mine, sys; print(sys.prefix, mine.name)"
    both = f'python -c "{script}"; python3 -c "{script}"'
    assert output(bench, both) == f"{venv} mine\n" * 2


def test_git_knows_the_user_and_a_repositorys_own_identity_wins(bench, monkeypatch):
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    settings = '[user]\nname = Zoë \\"Z\\"\nemail = zoe@example.org\n[http]\nextraHeader = secret\n'
    bench.put(bench.home / ".gitconfig", settings)
    listed = output(
        bench, "git init -q r; cd r; git config user.email r@example.org; git config -l"
    )
    assert 'user.name=Zoë "Z"' in listed
    assert listed.index("zoe@example.org") < listed.index("r@example.org")
    assert "secret" not in listed


def test_actions_are_the_commands_the_redirects_and_the_paths_asked_for(bench):
    plan = bench.plan("shell", command="sort <i | uniq", read=[str(bench.outside)], write=["o"])
    assert [(action.kind, action.subject) for action in plan.actions] == [
        ("command", "sort"),
        ("read", f"{bench.root}/i"),
        ("command", "uniq"),
        ("read", str(bench.outside)),
        ("write", f"{bench.root}/o"),
    ]


def test_only_read_and_write_widen_the_sandbox(bench):
    file = bench.put(bench.outside / "a", "far")
    for command in (f"cat {file}", f"cat < {file}"):
        assert f'add read=["{file}"]' in bench.text("shell", command=command)
    assert output(bench, f"cat {file}", read=[str(file)]) == "far"
    change = f"echo near > {file}"
    assert f'add write=["{file}"]' in bench.text("shell", command=change, read=[str(file)])
    assert file.read_text() == "far"
    output(bench, change, write=[str(file)])
    assert file.read_text() == "near\n"


def test_a_redirect_that_is_not_kept_is_reported(bench):
    assert 'To keep it, add write=["~/note"]' in bench.text("shell", command="echo 1 > ../note")
    assert not (bench.home / "note").exists()


def test_a_path_in_write_need_not_exist(bench):
    file, folder = bench.outside / "new/a.csv", bench.outside / "v1.0"
    output(bench, f"echo 1 | tee {file} {folder}/b", write=[str(file), f"{folder}/"])
    assert (file.read_text(), (folder / "b").read_text()) == ("1\n", "1\n")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("cat .env", "Policy hides .env"),
        ("python -c \"open('raw/a b', 'w')\" 2>&1", "Policy keeps raw/a b read-only"),
        ("rm -r raw", "Policy keeps raw"),
        ("echo 'curl: (6) Could not resolve host: example.org' >&2; exit 6", "no network"),
        ("echo 'RuntimeError: No CUDA GPUs are available' >&2; exit 1", "`gpu = true`"),
    ],
)
def test_what_the_sandbox_blocked_is_named(bench, command, said):
    bench.rule("deny", "writes", "raw/**")
    bench.put(".env", "secret")
    file = bench.put("raw/a b", "kept")
    assert said in bench.text("shell", command=command)
    assert "secret" not in bench.last.stdout
    assert file.read_text() == "kept"


@pytest.mark.parametrize("command", ["cat missing", "ls /usr/missing", "cat $TMPDIR/missing"])
def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(bench, command):
    assert bench.text("shell", command=command).count(".") == 1


def test_with_no_sandbox_the_card_is_warned(bench):
    bench.configure('[sandbox]\nbackend = "none"\n')
    assert "not sandboxed" in bench.plan("shell", command="true").warnings()[0]
    assert output(bench, "echo ran") == "ran\n"


def test_a_sandbox_that_cannot_work_refuses_before_anyone_is_asked(bench, monkeypatch):
    monkeypatch.setenv("PATH", str(bench.outside))
    bench.configure('[sandbox]\nbackend = "bubblewrap"\n')
    bench.sandboxes = Sandboxes()
    with pytest.raises(GateError, match="install bubblewrap") as refusal:
        bench.plan("shell", command="true").preview()
    assert refusal.value.code is ErrorCode.SANDBOX_UNAVAILABLE
    bench.sandboxes.close()
