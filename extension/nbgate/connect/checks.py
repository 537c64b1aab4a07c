"""Check that each agent that was connected to a workspace still is."""

import os
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from nbgate.connect.agents import AGENTS, SERVER, AgentWorkspace
from nbgate.connect.documents import SettingsFile, value_at
from nbgate.connect.plan import recorded
from nbgate.connect.setting import Setting
from nbgate.core.check import Check, Health
from nbgate.core.errors import GateError


def checks(store: Path, root: Path) -> Iterator[Check]:
    for name in AGENTS:
        try:
            findings = list(_findings(store, root, name))
        except (GateError, OSError) as error:
            # A file that cannot be read is no fault of nbgate's, unless it holds a connection.
            findings = [(Health.WARNING, f"Its settings cannot be checked. {error}")]
        for health, detail in findings:
            yield Check(name=f"agent {name}", health=health, detail=detail)


def _findings(store: Path, root: Path, name: str) -> Iterator[tuple[Health, str]]:
    read = cache(lambda path: SettingsFile(Path(path)))
    entries, wanted = recorded(store), list(AGENTS[name].settings(AgentWorkspace(root)))
    made = [entry.setting for entry in entries if (str(root), name) in entry.needed_by]
    server, advice = wanted[0], f"Run: jupyter nbgate connect {name}"
    if not made:
        is_for_jupyter_ai = any(entry.setting.identity == server.identity for entry in entries)
        if not is_for_jupyter_ai and server.is_present(read(server.file)):
            yield Health.WARNING, f"{server.file} names nbgate, but not by `connect` here. {advice}"
        return
    made_by_identity = {setting.identity: setting for setting in made}
    try:
        lacking = [
            s
            for s in wanted
            if s.identity not in made_by_identity
            or not made_by_identity[s.identity].holds(read(s.file))
        ]
    except GateError as error:
        yield Health.FAILED, error.message.removesuffix(" Nothing was changed.")
        return
    if lacking:
        labels = ", ".join(s.label for s in lacking if s.file == lacking[0].file)
        yield Health.FAILED, f"{lacking[0].file} lacks or has changed {labels}. {advice}"
    elif not os.access(python := _program(made_by_identity[server.identity]), os.X_OK):
        yield Health.FAILED, f"It starts nbgate with {python}, which is gone. {advice}"
    elif find_spec("mcp") is None:
        yield Health.FAILED, "The MCP SDK is missing. Install nbgate's extra `agents`."
    else:
        yield Health.OK, f"{AGENTS[name].title} works through the gate"
    # These two deny the tools of other servers along with their made_by_identity.
    if name not in ("opencode", "gemini") and (others := _other_servers(server, read(server.file))):
        yield Health.WARNING, f"These MCP servers go round the gate: {', '.join(others)}."


def _program(server: Setting) -> str:
    command = server.value["command"] if server.is_item else server.value
    return str(command if isinstance(command, str) else command[0])


def _other_servers(server: Setting, file: SettingsFile) -> list[str]:
    servers = value_at(file.document.data, server.keys[:1])
    if not isinstance(servers, dict | list):
        return []
    names = (each.get("name") if isinstance(each, dict) else each for each in servers)
    return [str(name) for name in names if name != SERVER]
