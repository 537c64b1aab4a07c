"""The built-in tools that need nothing of a gate. Each is imported when it is first wanted."""

from functools import cache
from pkgutil import resolve_name

from nbgate.tools.base import Tool

PLACES = {
    "read_file": "files.read:ReadFile",
    "list_files": "files.list_files:ListFiles",
    "search": "files.search:Search",
    "write_file": "files.write:WriteFile",
    "edit_file": "files.edit:EditFile",
    "shell": "shell:Shell",
    "python": "python.tool:Python",
    "fetch": "fetch:Fetch",
    "sql": "sql.tool:Sql",
    "git_commit": "git_commit:GitCommit",
    "ask_user": "ask:AskUser",
    "ask_auth": "ask:AskAuth",
    "finish": "ask:Finish",
}


@cache
def builtin_tool(name: str) -> Tool:
    tool: Tool = resolve_name(f"nbgate.tools.{PLACES[name]}")()
    return tool


def builtin_tools() -> list[Tool]:
    return list(map(builtin_tool, PLACES))
