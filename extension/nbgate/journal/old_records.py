"""Fill in what records from nbgate 0.1.0 lack, as they are read.

This describes that release, so nothing here follows later changes to the tools or their wording.
"""

import re

from nbgate.core.lifecycle import Status
from nbgate.core.model import JsonObject
from nbgate.core.record import Record
from nbgate.core.result import Result, ResultDetails
from nbgate.core.tool import ExportForm, ToolSource, ToolSpec, ToolTraits

_KINDS_AND_TRAITS: dict[str, tuple[str, JsonObject]] = {
    "read_file": ("read", {"reads_file": True}),
    "list_files": ("read", {}),
    "search": ("read", {}),
    "read_artifact": ("read", {}),
    "write_file": ("write", {"edits_file": True, "exported_as": ExportForm.WRITE}),
    "edit_file": ("write", {"edits_file": True, "exported_as": ExportForm.EDIT}),
    "git_commit": (
        "write",
        {"starts_program": True, "runs_alone": True, "exported_as": ExportForm.COMMIT},
    ),
    "shell": (
        "execute",
        {
            "starts_program": True,
            "runs_code": True,
            "runs_alone": True,
            "exported_as": ExportForm.COMMAND,
        },
    ),
    "python": (
        "execute",
        {
            "starts_program": True,
            "runs_code": True,
            "keeps_variables": True,
            "runs_alone": True,
            "exported_as": ExportForm.CODE,
        },
    ),
    "sql": ("sql", {"starts_program": True, "takes_source": True, "exported_as": ExportForm.QUERY}),
    "fetch": ("network", {}),
    "ask_user": ("ask", {"asks_person": True}),
    "ask_auth": ("ask", {"asks_person": True}),
    "finish": ("ask", {"ends_run": True}),
}
_LOOP_WARNING = re.compile(r"\n(\[(?:Warning: )?This same call has had this same result .*\])\Z")
_SPENT_BUDGET = re.compile(r"(The run's budget of .* is spent\.) Only `finish` is accepted now")
_COMMITTED_FILE = re.compile(r"^[ADMT] ([^\\…\n]+)$", re.MULTILINE)
_FILE_COUNT = re.compile(r"^(\d+) files? changed", re.MULTILINE)
_TABLE_SIZE = re.compile(r"\d rows?, [\d,]+ columns?")
_MORE_FILES = re.compile(r"^and \S+ more$", re.MULTILINE)


def upgraded(record: Record) -> Record:
    """The record with its tool's traits and its result's details. A current one is unchanged."""
    spec, result, update = record.spec, record.result, JsonObject()
    if spec and "traits" not in spec.model_fields_set:
        update["spec"] = _with_traits(spec)
    if result and "details" not in result.model_fields_set:
        details = _details(result).model_copy(update={"has_value": _had_value(record, result)})
        update["result"] = result.model_copy(update={"details": details})
    return record.model_copy(update=update) if update else record


def _with_traits(spec: ToolSpec) -> ToolSpec:
    if spec.source is not ToolSource.BUILTIN or spec.name not in _KINDS_AND_TRAITS:
        return spec
    kind, traits = _KINDS_AND_TRAITS[spec.name]
    return spec.model_copy(update={"kind": kind, "traits": ToolTraits(**traits)})


def _had_value(record: Record, result: Result) -> bool:
    """Whether it had a value that was not recorded. A function's None had the text `Done.`"""
    if not result.ok or result.value is not None or record.spec is None:
        return False
    if record.spec.source is ToolSource.FUNCTION:
        return not (result.text.endswith("Done.") or (record.place and record.place.recovered))
    return record.spec.name == "sql" and bool(_TABLE_SIZE.search(result.text))


def _details(result: Result) -> ResultDetails:
    tool, text = result.tool, result.text
    loop = _LOOP_WARNING.search(text)
    budget = _SPENT_BUDGET.match(result.reason) if result.status is Status.DENIED else None
    return ResultDetails(
        edited=text.startswith("The user changed the arguments to: "),
        own_act=result.reason == "The user did it.",
        loop_warning=loop[1] if loop else "",
        spent_budget=budget[1] if budget else "",
        code_skipped=tool == "python" and "the code did not run now, so it set no" in text,
        variables_kept=tool == "python" and "variables are gone" not in text,
        committed=_committed(text) if tool == "git_commit" else None,
        csv_adapted=tool == "sql" and "read_csv" in text,
    )


def _committed(text: str) -> tuple[str, ...] | None:
    if text.startswith("There is nothing to commit."):
        return ()
    files, count = _COMMITTED_FILE.findall(text), _FILE_COUNT.search(text)
    is_whole = count and len(files) >= int(count[1]) and not _MORE_FILES.search(text)
    return tuple(files) if is_whole else None
