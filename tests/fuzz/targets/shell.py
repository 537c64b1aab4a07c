"""Wherever real bash would run a denied program, the call is not allowed.

bash runs in bubblewrap with no network and none of the user's files. Its only programs are a few
wrappers, `a`, which does nothing, and `z`, which policy denies and which tells that it ran.
"""

import shlex
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from tests.fuzz.targets import nothing_logged, text_of
from tests.policy.shell.reading import actions
from tests.policy.world import World, rule

RUN_IT = [
    *("a; z", "a && z", "! a || z", "a | z", "a\nz", "a & z", "( z )", "{ z\n} >o", "N=1 z"),
    *("if a; then z; else a; fi", "for i in 1; do z; done", "while a; do z; break; done"),
    *("case x in x|y) z;; esac", "a $(z)", 'a "x$(z)"', "a <(z)", "a >(z)", "x=$(z)", "a `z`"),
    *("a ${u:-$(z)}", 'a "${u:-`z`}"', "a <<E\n$(z)\nE", "a <<-E\n\tE\nz", "a <<<$(z)", "x=($(z))"),
    *("a >$(z)o", "[[ x == $(z) ]]", "(( $(z)1 ))", "a $(( $(z)1 ))", "a $[ $(z)1 ]", "z''", "\\z"),
    *("$'\\x7a'", "{z,a}", "v=z; $v", "/bin/z", "/bin/[z]", "f() { z; }; f", "coproc z"),
    *("bash -c z", "bash -ec 'a; z'", "bash <<<z", "echo z | bash", "eval a\\;z", "trap z EXIT"),
    *("env -u N z", "env -S 'z 1'", "nice -n 1 z", "timeout 9 z", "time -p z", "command z"),
    *("exec z", "builtin eval z", "echo z | xargs -I_ env _", "find . -exec z {} +", ". <(echo z)"),
    *(
        "v='u[$(z)]'; a $((v))",
        "v='$(z)'; a ${v@P}",
        "printf -v 'u[$(z)]' x",
        "PS4='$(z)'; set -x; a",
    ),
    *("declare 'u[$(z)]=1'", "read 'u[$(z)]' <<<x", "[ -v 'u[$(z)]' ]", "hash -p /bin/z a; a"),
    *("mapfile -C z -c 1 <<<x", "[[ 'u[$(z)]' -eq 1 ]]", "a \\\n; z", "a '#' \"#\" x#; z"),
]
SPARE_IT = [
    *("a z", "a 'x; z' \"; z\"", "a # ; z", "a \\; z", "a '$(z)' '`z`'", 'a "\\$(z) \\`z\\`"'),
    *("a <<'E'\n$(z)\nE", "a <<E\nz \\$(z)\nE\na", "a \\\nz", "a $'\\'; z'", "a >z 2>&1 <<<z"),
    *("v=z u=(z '$(z)') a", "a ${u:-z} ${v#'$(z)'}", "case z in z) a;; esac", "[[ z == z ]]"),
    *("for z in z; do a z; done", "bash -c a z", "env -u z a", "command -v z", "trap a EXIT # z"),
    *("find . -name z -exec a z \\;", "echo z | xargs -n 1 a", "eval a \\'z\\'", "a $(a z) `a z`"),
    *("v='u[$(z)]'; a $((1)) ${v:1} \"$v\"", "printf %s 'u[$(z)]'", "export v='u[$(z)]'"),
    *("v='u[$(z)]'; [ -n \"$v\" ] && [[ $v =~ z ]]", "read -r v <<<'u[$(z)]'; unset v"),
]
SEEDS = [*RUN_IT, *SPARE_IT]
WORDS = [
    *" \n\t\r\\'\"`$#;&|<>(){}[]=!-za2",
    *("\\\n", "$(", "${", "$((", "))", "<<E", "\nE\n", " z ", "]]", "[[ ", "=~", "$v", " -- "),
]
_MARK = "the denied program ran"
_PROGRAMS = ("bash", "env", "nice", "timeout", "xargs", "find")
# The second part of the pipeline lasts as long as anything that the text has started.
_RUN = 'ulimit -t 1 -f 99 -v 500000; bash -c -- "$0" 9>&1 &>/dev/null | { read -r x; echo $x; }'


@contextmanager
def target(folder):
    world = World(folder)
    with closing(world.policies):
        world.user('mode = "unrestricted"\n' + rule("deny", command="z"))
        bash = Bash(folder)
        yield lambda data: check(world, bash, text_of(data))


def check(world, bash, text):
    if text.encode(errors="replace").decode() != text or "\0" in text:
        return False  # Such arguments never get as far as a tool.
    with nothing_logged():
        (quoted,) = actions(f"a {shlex.quote(text)}")[:1]
        assert not quoted.certain or quoted.words == ("a", text)
        assert world.shell(f"z\n{text}").decision != "allow"
        is_allowed = world.shell(text).decision == "allow"
    assert not (is_allowed and "z" in text and bash.runs_it(text))
    return is_allowed


class Bash:
    def __init__(self, folder):
        programs = folder / "bin"
        programs.mkdir()
        for name in _PROGRAMS:
            shutil.copy(shutil.which(name), programs)
        # `bash z` runs a script, which is one action. Without the -f of its first line it is mute.
        stubs = {"a": ":", "z": f"[[ $- == *f* ]] && echo {_MARK} >&9"}
        for name, line in stubs.items():
            (programs / name).write_text(f"#!/bin/bash -f\n{line}\n")
            (programs / name).chmod(0o755)
        libraries = [path for top in ("/", "/usr") for path in Path(top).glob("lib*")]
        self._command = [
            *(shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--new-session"),
            *(word for path in libraries for word in ("--ro-bind", path, path)),
            *("--cap-drop", "ALL", "--ro-bind", programs, "/bin", "--dev", "/dev"),
            *("--proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/tmp", "/bin/bash", "-c", _RUN),
        ]

    def runs_it(self, text):
        options = {"env": {"PATH": "/bin"}, "stdin": subprocess.DEVNULL, "capture_output": True}
        try:
            ended = subprocess.run([*self._command, text], timeout=20, check=True, **options)
        except subprocess.TimeoutExpired as endless:
            ended = endless
        return _MARK.encode() in (ended.stdout or b"")
