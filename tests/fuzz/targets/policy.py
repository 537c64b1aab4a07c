"""A broken file names its line and changes nothing. An untrusted one loosens nothing."""

import hashlib
import re
import tomllib
from contextlib import closing, contextmanager, suppress
from importlib import resources

from nbgate.policy.language.errors import BrokenFile
from nbgate.policy.layers.layer import parse_layer
from tests.fuzz.targets import nothing_logged
from tests.policy.world import World, rule
from tests.support.site import REPOSITORY

_PRESETS = resources.files("nbgate_policies")
SEEDS = [
    (REPOSITORY / "tests/policy/layers/full.toml").read_text(),
    (_PRESETS / "strict.toml").read_text(),
    'mode = "unrestricted"\npreset = "analyst"\nsandbox.write = ["~/out"]\n',
    rule("allow", writes=["**/*.{csv,tsv}", "~/a/[a-c]?"], risk="L3", match="a.csv"),
    rule("deny", host=["*.example.org", "10.*", "[::1]", "bücher.example"], not_match="a.org"),
    rule("ask", command="git push", agent="a*", match="cd x && git push"),
    "rule = [\n  {decision = 'allow', tool = '*', args = {to = '[!a]*', n = 1}},\n"
    '  {decision = "ask", sql = "ddl", source = "w", reason = """\n[[rule]]\n"""}, # ]\n]\n',
    '[operator]\nmax_mode = "auto"\nlock = ["tool.a.risk"]\n[tool."a.b"]\nrisk = "L0"\n',
    "[credentials.a]\nfiles = ['~/.a/*']\nhosts = 'a.org'\n[sandbox]\nhide = '**/*.key'\n",
    "[mcp.a]\nurl = '${HOME}'\nheaders.A = 'b'\n[reviewer]\nmax_rounds = '${N}'\n",
]
WORDS = [
    *"\n\r\"'[]{}=,.#*?!~/\\ -",
    *("[[rule]]\n", '"""', "**", "..", "${HOME}", "\\u0000", "\\n", "\ufeff", "[z-a]", "{1..9}"),
    *("allow", "deny", "true", "nan", "1979-05-27", "9" * 30, "\nreads = 'a'\n", "é"),
]
USER = rule("deny", reads="secret/**") + rule("ask", command="git push")


@contextmanager
def target(folder):
    world = World(folder)
    with closing(world.policies):
        world.user(USER)
        usual = _verdicts(world), _settings(world)
        yield lambda data: check(world, data, *usual)


def check(world, data, verdicts, settings):
    problem = _problem(data)
    if problem and len(data) % 8:
        return False  # What follows is slow, and is much the same for all broken files.
    with nothing_logged():
        _save(world, b"# The last good version.", trusted=False)
        assert not world.policy.problems
        _save(world, data, trusted=bool(problem))
        assert _settings(world) == settings
        found = _verdicts(world)
        if problem:
            assert world.policy.problems[0].startswith(f"{world.root}/nbgate.toml:")
            assert found == verdicts
            return False
        assert all(new.rank >= old.rank for new, old in zip(found, verdicts, strict=True))
        assert world.policies.trust_report(world.caller, world.stored).trusted is False
        _save(world, data, trusted=True)
        assert world.read("secret/a").decision == "deny"
        assert world.shell("git push").decision != "allow"
    return True


def _save(world, data, *, trusted):
    """By renaming, since the gate waits a moment when it finds a file empty."""
    file = world.put("draft", data).rename(world.root / "nbgate.toml")
    world.store(trusted={str(file): hashlib.sha256(data).hexdigest()} if trusted else {})


def _problem(data):
    try:
        layer = parse_layer("/w/nbgate.toml", data, "/home")
    except BrokenFile as error:
        told = re.fullmatch(r"/w/nbgate.toml:(\d+): (.{1,1001})", str(error))
        assert told
        assert told[2].isprintable()
        assert 1 <= int(told[1]) <= data.count(b"\n") + data.count(b"\r") + 1
        return error
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            _has_its_lines(layer, re.split(r"\r\n?|\n", data.decode().lstrip("\ufeff")))
    return None


def _has_its_lines(layer, rows):
    for position, each in enumerate(layer.rules):
        row = rows[each.ref.line - 1]
        assert "[[" in row or "{" in row
        with suppress(tomllib.TOMLDecodeError):  # As it is within a list of inline tables.
            before = tomllib.loads("\n".join(rows[: each.ref.line - 1]))
            assert "{" in row or len(before.get("rule", ())) == position


def _verdicts(world):
    verdicts = [
        *(world.read(path) for path in ("a.csv", "secret/a", ".env", world.share / "a")),
        *(world.write(path) for path in ("a.csv", "nbgate.toml", "~/out/a")),
        world.shell("git push"),
        world.invoke(),
    ]
    return [verdict.decision for verdict in verdicts]


def _settings(world):
    return world.policy._compiled.stack.settings
