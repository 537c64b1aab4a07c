"""An agent's settings file is refused, or gains just the settings, and can be given back as it was.

JSON with comments is held against the json5 package, and TOML against `tomllib`.
"""

import copy
import tomllib
from contextlib import nullcontext

import json5

from nbgate.connect.documents import SettingsFile
from nbgate.connect.setting import Setting
from nbgate.core.errors import GateError
from tests.fuzz.targets import JSON_WORDS

SEEDS = [
    '{\n  // KEEP\n  "servers": {"other": {"url": "a//b"}},\n  "deny": ["x",], /* KEEP */\n}\n',
    '\ufeff{"servers": {"nbgate": 1 /* KEEP */, "b": "/* no */"}}\r\n',
    '{\n\t"deny": [\n\t\t"Bash" // KEEP\n\t],\n\t"n": 1.5\n}',
    "{}",
    "{,}",
    '{// KEEP\r"a": 1\n}',
    '{"deny": "Bash", "servers": "\\ud800"}',
    '#toml KEEP\ndeny = ["x"]\n\n[servers.other] # KEEP\ncommand = "a"\n',
    '#toml\nservers = {other = 1}\nmodel.name = "m" # KEEP\n\n[[hooks]]\nrun = """a\nb"""\n',
    '#toml\nservers.a.b = 1\ndeny = ["x"]\n\n[servers.other]\ncommand = "a"\n[z]\n',
    "#toml\nservers.a.b = 1\n# KEEP\n[z]\n[servers.c]\n",
]
WORDS = [*JSON_WORDS, "\n", "\r", " ", "// KEEP\n", "/**/", "# KEEP\n", "=", ".", "servers", "deny"]
_SERVER = {"command": "jupyter", "args": ["nbgate", "mcp"]}
_SETTINGS = [
    Setting(file="", keys=("servers", "nbgate"), value=_SERVER),
    Setting(file="", keys=("deny",), value="Bash", is_item=True),
]


def target(folder):
    return nullcontext(lambda data: check(folder, data))


def check(folder, data):
    is_toml = data.startswith(b"#toml")
    path, parse = (
        (folder / "a.toml", tomllib.loads) if is_toml else (folder / "a.json", json5.loads)
    )
    path.write_bytes(data)
    try:
        file = SettingsFile(path)
        before = copy.deepcopy(file.document.data)
        undos = [setting.apply(file) for setting in _SETTINGS]
    except GateError:
        return False
    if "nan" in repr(before) or "\u2028" in file.before:
        return True  # NaN equals nothing, and json5 ends a line at that character.
    assert (parse(file.before) if file.before.strip() else {}) == before
    assert parse(file.content.decode("utf-8-sig")) == _with_settings(before)
    for setting, undo in reversed(list(zip(_SETTINGS, undos, strict=True))):
        setting.revert(file, undo)
    assert (parse(file.content.decode("utf-8-sig")) if file.after.strip() else {}) == before
    is_replaced = any(undo.replaced for undo in undos)
    assert is_replaced or file.after.count("KEEP") == file.before.count("KEEP")
    return True


def _with_settings(data):
    servers, deny = data.get("servers"), data.get("deny")
    servers = servers if isinstance(servers, dict) else {}
    deny = deny if isinstance(deny, list) else []
    added = [] if "Bash" in deny else ["Bash"]
    return data | {"servers": servers | {"nbgate": _SERVER}, "deny": deny + added}
