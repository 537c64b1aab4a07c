"""Records as 0.1.0 stored them, with no traits on the spec and no details on the result."""

from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from nbgate.core.result import ResultDetails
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


COMMIT = "Committed on main: 1a2b3c4 Clean\n2 files changed, 2 insertions(+)\nA a.csv\n"
LOOP = (
    "[Warning: This same call has had this same result 4 times, with no progress in between. "
    "Do something else, or the run will be stopped.]"
)
SPENT = "The run's budget of 3 calls is spent."
SKIPPED = "[Replayed from the journal: the code did not run now, so it set no variables.]"


def details_of(tool, text, **fields):
    result = {"call_id": "x", "trace_id": "x", "tool": tool, "status": "ok", "text": text, **fields}
    return record_of(row(tool, result=result)).result.details.model_dump()


@pytest.mark.parametrize(
    ("tool", "text", "expected"),
    [
        ("git_commit", COMMIT + "M b c.txt", {"committed": ("a.csv", "b c.txt")}),
        ("git_commit", COMMIT + "M b\\nc.txt", {}),
        ("git_commit", COMMIT + "M b\nand 1 more", {}),
        ("git_commit", "There is nothing to commit. A new file is", {"committed": ()}),
        ("sql", "[a.csv was read so: x. Give options to read_csv]", {"csv_adapted": True}),
        ("sql", "2 rows, 1 column", {"has_value": True}),
        ("read_file", "pd.read_csv(path)", {}),
        ("python", f"55\n{SKIPPED}", {"code_skipped": True, "variables_kept": True}),
        ("python", "Python was killed, and its variables are gone.", {}),
        ("shell", 'The user changed the arguments to: {"command": "ls"}\na', {"edited": True}),
        ("shell", f"Exit code 0.\n{LOOP}", {"loop_warning": LOOP}),
    ],
)
def test_a_results_details_are_read_from_its_text(tool, text, expected):
    assert details_of(tool, text) == ResultDetails(**expected).model_dump()


def test_a_spent_budget_is_read_from_the_reason():
    reason = f"{SPENT} Only `finish` is accepted now: say what was done and what is left."
    assert details_of("shell", reason, status="denied", reason=reason)["spent_budget"] == SPENT


def test_the_text_of_a_result_that_has_details_is_not_parsed():
    assert not details_of("sql", "read_csv", details={})["csv_adapted"]


@pytest.mark.parametrize(
    ("text", "value", "had_one"),
    [("   n\n0  1", None, True), ("Done.", None, False), ("7", 7, False)],
)
def test_a_function_whose_value_was_not_recorded_is_known_by_its_text(text, value, had_one):
    spec = {**old_spec("shell"), "name": "load", "source": "function"}
    result = {"call_id": "x", "trace_id": "x", "tool": "load", "status": "ok", "text": text}
    record = record_of(row("shell", spec=spec, result={**result, "value": value}))
    assert record.result.details.has_value is had_one
