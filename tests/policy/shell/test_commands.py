from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.policy.shell.reading import actions, certain, commands, paths

COMMANDS = {
    'grep -E "a|b" f.csv': {"grep -E a|b f.csv"},
    "rm x | grep y": {"rm x", "grep y"},
    "a && b || c; d & e |& f": set("abcdef"),
    "echo 'rm x; $(rm y)' \"git push\" # rm z": {"echo rm x; $(rm y) git push"},
    "(a; { b; }) | while c; do d; done": set("abcd"),
    "if a; then b; elif c; then d; else e; fi": set("abcde"),
    "case $(a) in x|y) b;; *) c;; esac": set("abc"),
    'for f in *.csv $(a); do wc -l "$f"; done': {"a", "wc -l ?"},
    'a "$(b "$(c)")" <(d) ${x:-$(e)}': {"a ? ? ?", "b ?", "c", "d", "e"},
    "a `b` `c \\`d\\``": {"a ? ?", "b", "c ?", "d"},
    "x=$(a) y=(1 $(b)); [[ -f $(c) && $x == y* ]]": set("abc"),
    "r\\\nm x": {"rm x"},
    "'r'\"m\" \\x $'a\\tb' \\  é": {"rm x a\tb   é"},
    "a\n\\rm x": {"a", "rm x"},
    "a\r\nb\r\n": {"a\r", "b\r"},
    "a | git >log push 2>&1 origin": {"a", "git push origin"},
    "a ~ {x,y} b* HEAD@{1} {}": {"a ? ? ? HEAD@{1} {}"},
    "cat <<E\n`a`\n  $(b $(c))\nE\nd": {"cat", "a", "b ?", "c", "d"},
    "cat <<'E'\n`a` $(b)\n E\nrm x\nE": {"cat"},
    "python - <<'E' 2>&1 | tee log; a\nprint(1 << 2)\nE\nb": {"python -", "tee log", "a", "b"},
    "a <<A <<-B\nx\nA\n\t$(b)\n\tB\nc": set("abc"),
    "git commit -m \"$(cat <<'E'\nIt's (done)\nE\n)\"": {"git commit -m ?", "cat"},
    "env -i A=1 nice -n 5 a": {"env -i A=1 nice -n 5 a", "nice -n 5 a", "a"},
    "timeout -s KILL 5 /bin/nohup a": {"timeout -s KILL 5 /bin/nohup a", "/bin/nohup a", "a"},
    "xargs -0 -n1 rm -f": {"xargs -0 -n1 rm -f", "rm -f ?"},
    "xargs -I{} mv {} {}.bak": {"xargs -I{} mv {} {}.bak", "mv ? ?"},
    "find . -exec a {} \\; -ok b {} +": {"find . -exec a {} ; -ok b {} +", "a ?", "b ?"},
    "bash -euo pipefail -c 'a; b'": {"bash -euo pipefail -c a; b", "a", "b"},
    "sh -c 'eval a \"b;\" c'": {'sh -c eval a "b;" c', "eval a b; c", "a b", "c"},
    "sudo -u me a; time b": {"sudo -u me a", "a", "time b", "b"},
    "watch -n 1 'a | b'": {"watch -n 1 a | b", "a", "b"},
    "trap 'a' EXIT; exec b": {"trap a EXIT", "a", "exec b", "b"},
    "printf '%s\\n' $x; printf \"a $x\"": {"printf %s\\n ?", "printf ?"},
    "N\\\n=1 rm x": {"rm x"},
    "IFS=, read -r a b": {"read -r a b"},
    "command -v rm": {"command -v rm"},
    "bash run.sh $x": {"bash run.sh ?"},
    'set -euo pipefail; export N=$x; [ -f "$x" ]': {"set -euo pipefail", "export ?", "[ -f ? ]"},
    "OMP_NUM_THREADS=1 a $((1 + 2))": {"a ?"},
}


@pytest.mark.parametrize(("text", "expected"), COMMANDS.items())
def test_every_simple_command_is_an_action(text, expected):
    assert commands(text) == expected
    assert certain(text)


PATHS = {
    "a <i >o 2>>e &>b >|c >&d": {"read i", *(f"write {name}" for name in "oebcd")},
    "a >/dev/null 2>&1 >&2 <&0 3>&- >/dev/stderr <<<x > >(b)": set(),
    "a '>' x \\> y": set(),
    "a >'~/f'": {"write ./~/f"},
    "[ a > b ]": {"write b"},
    "{ a; } >o; while b; do c; done <i; d $(<j)": {"write o", "read i", "read j"},
    "cd x && cd ../y && a >f": {"write y/f"},
    "cd x; a >f": {"write x/f", "write f"},
    "cd x || exit 1\na >f": {"write x/f"},
    "exit --help; a >f": {"write f"},
    "cd x || a >f": {"write f"},
    "(cd x); cd y | a; cd z & a >f": {"write f"},
    "cd x && bash -c 'cd y && a >f' && a >g": {"write x/y/f", "write x/g"},
    "cd $d && a >f 2>/tmp/g": {"write f?", "write /tmp/g"},
    "cd $d; cd /tmp && a >f": {"write /tmp/f"},
    "for d in 1 2; do a >f; cd x; done": {"write f", "write f?"},
    "eval cd x; a >f": {"write f?"},
    "env -C x sh -c 'a >f'": {"write f?"},
    'a >"$out" <~/i': {'write "$out"?', "read ~/i?"},
}


@pytest.mark.parametrize(("text", "expected"), PATHS.items())
def test_every_redirect_to_a_file_is_an_action(text, expected):
    assert paths(text) == expected


DOUBTFUL = [
    *("a 'b", "a | | b", "if a; then b", "a <<E\nnever closed", "a\0b", "time { a; }", "coproc a"),
    *("$x y", "$(a) y", "r? x", "{rm,x}", "env $x", "xargs -I@ @", "nice --new a", "env -S 'a b'"),
    *("a | bash", "a | sh -s", "bash <(a)", "bash /dev/stdin", 'bash -c "$x"', 'eval "$x"'),
    *("sh -c 'a &>f b'", "zsh -c a", "find . $x", "find . -exec sh -c 'a {}' ';'", "parallel a"),
    *(
        "PATH=. a",
        "PATH+=:.; a",
        "LD_PRELOAD=x a",
        "env BASH_ENV=x a",
        "export PATH=.",
        "unset PATH",
    ),
    *("for PATH in .; do a; done", "read PATH", "printf -v PATH .", ": ${BASH_ENV:=x}"),
    *(
        "GIT_SSH_COMMAND=x git fetch",
        "env 'BASH_FUNC_a%%=() { b; }' bash -c a",
        "set -k",
        "printf %n PATH",
    ),
    *("ls() { a; }", "alias ls=a", "hash -p x ls", ". ./x", "shopt -s expand_aliases"),
    *("a $((x))", "((x))", "let x", "[[ $x -eq 1 ]]", "a ${y[x]}", "a ${y:x}", "a ${!x}", "a $[x]"),
    *("a ${x@P}", "test -v 'y[$(a)]'", "[ $x ]", "read 'y[$(a)]'", "declare -i y=x", "RANDOM=x"),
    *("a $\\\n(b)", "a >&'$(b)'", "a {PATH}>f", "a $(cat <<E\nE)\nb\nE\n)", "a <<E\nE\\\n\nb\nE"),
]


@pytest.mark.parametrize("text", DOUBTFUL)
def test_a_doubt_is_an_uncertain_command_whose_subject_is_the_whole_text(text):
    doubt = actions(text)[-1]
    assert (doubt.certain, doubt.subject, doubt.words) == (False, text, (None,))
    assert doubt.note


@pytest.mark.parametrize(
    "text", ["f() { rm x; }", "rm x; $y", "bash -lc 'rm x'", "bash <<E\nrm x\nE", "rm x\nif"]
)
def test_what_can_be_read_stays_certain_beside_a_doubt(text):
    assert "rm x" in commands(text)
    assert not certain(text)


def test_the_subject_ignores_spacing_and_style_of_quotes():
    spellings = ["grep  'a b'  f >o", 'grep "a b" "f"', "grep a\\ b \\\n f"]
    assert {actions(text)[0].subject for text in spellings} == {"grep 'a b' f"}


def test_commands_that_differ_in_effect_differ_in_subject():
    texts = ["a $x", "a '$x'", 'a "$x"', "a b c", "a 'b c'", "N=1 a", "a", "a <<<1", "a <<E\n2\nE"]
    assert len({actions(text)[0].subject for text in texts}) == len(texts)


@pytest.mark.parametrize("text", ["", "# nothing", "x=1"])
def test_text_that_runs_nothing_still_has_an_action(text):
    assert [(action.subject, action.words) for action in actions(text)] == [(text, ())]


HOSTILE = {
    "substitutions": "$(" * 20_000 + "a" + ")" * 20_000,
    "subshells": "( " * 20_000 + "a" + " )" * 20_000,
    "expansions": "a " + "${x:-" * 20_000,
    "wrappers": "env " * 5000 + "a",
    "evals": "eval " * 5000 + "a",
    "commands": ";".join(f"a {n}" for n in range(5000)),
    "errors": "a ((( ' \" [[ " * 5000,
    "pipes": "a|" * 1500 + "a",
    "finds": "find " + "-exec " * 5000,
    "heredocs": "a <<E " * 3000,
    "delimiter": "a <<" + "E" * 1017 + "\n",
    "astral": "a {\U0010ffff..1} | | \ud800",
    "length": "a " + "b" * 2**21,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_text_ends_in_a_doubt(name):
    assert not certain(HOSTILE[name])


def test_long_ordinary_text_is_certain():
    assert certain(" && ".join(f"a {n}" for n in range(500)))
    assert certain("cat >f <<'E'\n" + "1,2,'3\n" * 100_000 + "E\n")


def test_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(commands, list(COMMANDS) * 4)) == list(COMMANDS.values()) * 4


@settings(max_examples=300, derandomize=True)
@given(st.text() | st.text("ab $(){}[]<>|&;'\"`\\\n#=!-"))
def test_any_text_gives_an_action(text):
    assert actions(text)
