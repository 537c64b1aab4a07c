"""Fill in what records from nbgate 0.1.0 lack, as they are read.

This describes that release, so nothing here follows later changes to the tools or their wording.
"""

from nbgate.core.model import JsonObject
from nbgate.core.record import Record
from nbgate.core.tool import ExportForm, ToolSource, ToolTraits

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


def upgraded(record: Record) -> Record:
    spec = record.spec
    if spec is None or "traits" in spec.model_fields_set:
        return record
    if spec.source is ToolSource.BUILTIN and spec.name in _KINDS_AND_TRAITS:
        kind, traits = _KINDS_AND_TRAITS[spec.name]
        spec = spec.model_copy(update={"kind": kind, "traits": ToolTraits(**traits)})
    return record.model_copy(update={"spec": spec})
