"""Whatever real bash runs or writes must have been foreseen, unless there was a doubt.

The only programs that a script can name are stand-ins that log their arguments, and a few
wrappers. No text here holds a slash or `..`, so it stays within its temporary folder.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.core.action import ActionKind
from tests.policy.shell.reading import actions

# Set this for a longer search, with new scripts each time.
SEARCH = int(os.environ.get("NBGATE_SHELL_EXAMPLES", "0"))
EXAMPLES = SEARCH or 150
# `bash a` runs a script, which is one action. Without the -f of its first line it logs nothing.
STAND_IN = """#!/bin/bash -f
[[ $- == *f* ]] && printf '%s\\0' "${0##*/}" "$@" > "$LOG/$$"
[ "${0##*/}" != b ]
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for name in ("a", "b", "c", "ab"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    for name in ("bash", "env", "nice", "timeout", "xargs", "find"):
        (folder / name).symlink_to(shutil.which(name))
    return folder


def observe(text, programs):
    """The commands that bash runs for `text`, and the files that it makes."""
    with tempfile.TemporaryDirectory(dir=programs.parent) as scratch:
        log, work = Path(scratch, "log"), Path(scratch, "work")
        log.mkdir()
        (work / "d" / "d").mkdir(parents=True)
        subprocess.run(
            [programs / "bash", "-c", "--", text],
            cwd=work,
            env={"PATH": str(programs), "LOG": str(log), "HOME": str(work), "v": "b c"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        ran = [entry.read_bytes().decode(errors="replace") for entry in log.iterdir()]
        return ran, {str(path.relative_to(work)) for path in work.rglob("*") if path.is_file()}


def foresees(action, ran):
    pattern = "".join(".*" if word is None else re.escape(word) + "\0" for word in action.words)
    return re.fullmatch(pattern, ran, re.DOTALL)


def check(text, programs):
    """Compare with bash, and say how many commands ran."""
    found = actions(text)
    if not all(action.certain for action in found):
        return 0
    ran, made = observe(text, programs)
    for command in ran:
        assert any(foresees(action, command) for action in found), (text, command)
    assert made <= {action.subject for action in found if action.kind is ActionKind.WRITE}, text
    return len(ran)


FORMS = [
    *("{0}; {1}", "{0} && {1}", "{0} || {1}", "{0} | {1}", "{0}\n{1}", "{0} & {1}", "! {0}"),
    *("( {0} )", "{{ {0}\n}} >o", "if {0}\nthen {1}\nfi", "for i in 1 2; do {0}\ndone"),
    *("case x in x) {0}\n;; esac", "a $( {0}\n)", 'a "x$( {0}\n)"', "a <( {0}\n)", "x=$( {0}\n)"),
    *("a `{0}`", "a ${{u:-$( {0}\n)}}", "a <<E\n $( {0}\n)\nE\n{1}", "a <<'E' | {0}\n$(c)\nE\n{1}"),
    *("cd d; {0}", "cd d && {0}", "{0} >f c", "{0} 2>>g", "{0} # c\n{1}", "[[ x == $( {0}\n) ]]"),
    *("bash -c {2}", "eval {2}", "env N=1 {0}", "nice -n 1 {0}", "timeout 50 {0}", "time {0}"),
    *("xargs {0}", "command {0}", "find d -exec bash -c {2} \\;", "trap {2} EXIT"),
]
WORDS = ["x", "'y z'", '"$v"', "$v", "\\;", "a\\\nb", '"a\\"b"', "$'c\\n'", "*", "{1,2}", "é", "''"]
SIMPLE = st.builds(
    lambda program, words: " ".join([program, *words]),
    st.sampled_from(["a", "b", "c", "'a'", "\\b", "a\\\nb", "N=1 c"]),
    st.lists(st.sampled_from(WORDS), max_size=3),
)
SCRIPTS = st.recursive(
    SIMPLE,
    lambda inner: st.builds(
        lambda form, x, y: form.format(x, y, shlex.quote(x)), st.sampled_from(FORMS), inner, inner
    ),
    max_leaves=6,
)
NOISE = [*" \n\t\r\\'\"`$#;&|<>(){}[]=!-ab2", "\\\n", "$(", "${", "<<E", "\nE\n", " c ", "]]", "=~"]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_certain_and_agrees_with_bash(form, programs):
    assert check(form.format("a 1 '2 3'", "c $v", "'b 4'"), programs) > 0


@settings(max_examples=EXAMPLES, derandomize=not SEARCH)
@given(SCRIPTS)
def test_nested_scripts_agree_with_bash(programs, text):
    check(text, programs)


@settings(max_examples=EXAMPLES * 2, derandomize=not SEARCH)
@given(SCRIPTS, st.lists(st.tuples(st.integers(0, 500), st.sampled_from(NOISE)), max_size=3))
def test_damaged_scripts_agree_with_bash_or_are_doubted(programs, text, damage):
    for place, noise in damage:
        place %= len(text) + 1
        text = text[:place] + noise + text[place:]
    check(text, programs)
