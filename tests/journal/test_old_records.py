"""Records as 0.1.0 stored them, with no traits on the spec."""

from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from nbgate.core.tool import NO_TRAITS, ToolSpec
from nbgate.journal.rows import record_of
from nbgate.tools.builtins import builtin_tool

NAMES = [
    *("read_file", "list_files", "search", "write_file", "edit_file", "shell", "python", "sql"),
    *("fetch", "git_commit", "ask_user", "ask_auth", "finish"),
]
PYTHON = {"executable": "/usr/bin/python3", "prefixes": ["/usr"], "import_paths": []}


def old_spec(name, **fields):
    spec = builtin_tool(name).spec.model_dump(mode="json", exclude={"traits"})
    return {**spec, "kind": None, **fields}


def row(name, **fields):
    return {
        **dict.fromkeys(("call_id", "run_id", "trace_id", "key", "gate"), "x"),
        "tool": name,
        "created_at": datetime.now(UTC),
        "route": "card",
        "caller": {"id": "k", "start": "/", "cwd": "/", "interpreter": PYTHON},
        "spec": old_spec(name),
        **fields,
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_built_in_tool_gets_the_traits_and_kind_that_its_name_implied(name):
    assert record_of(row(name)).spec == builtin_tool(name).spec


def test_stored_traits_are_taken_as_they_are():
    assert record_of(row("python", spec=old_spec("python", traits={}))).traits == NO_TRAITS


def test_a_function_has_no_traits_and_cannot_claim_any():
    function = old_spec("finish", source="function")
    assert record_of(row("finish", spec=function)).traits == NO_TRAITS
    with pytest.raises(ValidationError, match="only a built-in tool"):
        ToolSpec(**function, traits={"ends_run": True})
