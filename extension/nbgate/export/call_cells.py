"""One call as the cells that do the same."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress

from nbgate.changes.change_set import ChangeSet
from nbgate.core.action import ActionKind
from nbgate.core.call import digest_of
from nbgate.core.errors import GateError, ToolError
from nbgate.core.record import Record
from nbgate.core.text import shortened
from nbgate.core.tool import ExportForm, ToolSource
from nbgate.export import file_edits
from nbgate.export.quoting import as_cell, block, call, literal, without_magic
from nbgate.export.selection import only_read
from nbgate.policy import Policy
from nbgate.policy.paths import within
from nbgate.tables.formats import CSV, format_by_name
from nbgate.tools.sql.source import WORKSPACE, FileSource, find_source

_MARK = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_SAFE_NAME = re.compile(r"[\w.-]+", re.ASCII)
_READING_REMARK = re.compile(
    r"^\[(.* was read so: .*?)(?: To change that, give .*)?\]$", re.MULTILINE
)
_READ_DIFFERENTLY = (
    "Plain DuckDB may read other values from a file of the next step than nbgate did."
)
_REMEDY = "Give the query the reader options that it needs, then delete the line that stops."


class CallCells:
    """The cells for one call: `notes` in Markdown, and `code`, which is empty if it is left out."""

    def __init__(self, record: Record, policy: Policy, change_set: ChangeSet, helper: str) -> None:
        self._record, self._policy, self._change_set, self._helper = (
            record,
            policy,
            change_set,
            helper,
        )
        self._arguments, self._root = record.arguments, str(policy.root)
        self._cwd = os.path.realpath(record.caller.cwd)
        self.notes: list[str] = []
        self.code: list[str] = []

    @property
    def folder(self) -> str:
        """The folder that the call ran in, relative to the workspace if it is inside."""
        inside = within(self._cwd, self._root)
        return os.path.relpath(self._cwd, self._root) if inside else self._cwd

    def shown(self) -> str:
        arguments = json.dumps(self._arguments, indent=2, ensure_ascii=False)
        return block(f"{self._record.tool} {shortened(arguments, 4_000)}")

    def build(self) -> None:
        record = self._record
        writers: dict[ExportForm, Callable[[], str]] = {
            ExportForm.COMMAND: self._shell,
            ExportForm.CODE: self._python,
            ExportForm.QUERY: self._sql,
            ExportForm.WRITE: self._write_file,
            ExportForm.EDIT: self._edit_file,
            ExportForm.COMMIT: self._git_commit,
        }
        source = record.spec.source if record.spec else None
        if (form := record.traits.exported_as) is None:
            kinds = {
                ToolSource.FUNCTION: "a function of the user's",
                ToolSource.MCP: "an MCP server's tool",
            }
            kind = kinds.get(source, "a tool") if source else "a tool"
            lead = f"The run called {kind} here. **This notebook does not repeat that.**"
            self.notes.append(f"{lead}\n\n{self.shown()}")
            return
        self._ask_for_secrets()
        self._ask_for_inputs()
        if self._arguments.get("credentials"):
            self.notes.append("The next step was lent credentials. It will use your own.")
        if not within(self._cwd, self._root):
            self.notes.append("The next step ran in a folder outside the workspace.")
        if code := writers[form]():
            self.code.append(code)

    def _ask_for_secrets(self) -> None:
        record, stored = self._record, json.dumps(self._arguments)
        if digest_of(record.tool, record.arguments, None) == record.request_digest:
            return  # It is stored as it was sent, so any ${NAME} is the model's own text.
        is_sure = record.answered_by is None
        for name in dict.fromkeys(_MARK.findall(stored)):
            if is_sure or name in self._policy.secrets:
                self.notes.append(
                    f"`${{{name}}}` in the next step stands for a secret, which was not stored. "
                    "Put its value there, and delete the cell that stops before it."
                )
                self.code.append(self._missing(f"the secret {name}, in the next cell"))

    def _ask_for_inputs(self) -> None:
        if names := [name for name in self._record.inputs if name.isidentifier()]:
            self.notes.append(
                f"The next step was handed {', '.join(f'`{name}`' for name in names)} from the "
                "user's notebook. Such values are not stored: supply your own."
            )
            self.code.append(
                "\n".join(f"{n} = {self._missing(f'the value of {n}')}" for n in names)
            )

    def _shell(self) -> str:
        return self._call("shell", self._rooted(self._arguments["command"]))

    def _python(self) -> str:
        code = without_magic(self._arguments["code"])
        rooted = self._rooted(code)
        return as_cell(code) if rooted == literal(code) else call("exec", rooted)

    def _write_file(self) -> str:
        spelt = file_edits.written(self._arguments["content"], self._change_set)
        return self._call("write_file", self._path(self._arguments["path"]), *spelt)

    def _edit_file(self) -> str:
        given = self._arguments
        spelt = file_edits.edited(
            given["old"], given["new"], bool(given.get("all")), self._change_set
        )
        return self._call("edit_file", self._path(given["path"]), *spelt)

    def _sql(self) -> str:
        query, name = self._rooted(self._arguments["query"]), self._arguments.get("source")
        source, result = None, self._record.result
        rows = "_rows" if only_read(self._record) else ""
        with suppress(GateError, ToolError):
            source = find_source(self._policy, name)
        into = self._arguments.get("into")
        target = [self._path(into)] if into else []
        if not isinstance(source, FileSource):
            if self._record.inputs or (result and result.reads):
                self.notes.append(
                    "The next step reads a file or a variable as a table, which nbgate sent to the "
                    "server. Load it there first, and put that table's name in its place."
                )
            known = f"`{name}`" if _SAFE_NAME.fullmatch(str(name)) else "that it used"
            self.notes.append(f"The next step needs the SQLAlchemy URL of the database {known}.")
            return self._call(f"sql{rows}", query, self._missing(f"the URL of {name}"), *target)
        changes = result.changes if result and source.name == WORKSPACE else []
        folders = dict.fromkeys(os.path.dirname(os.path.join(self._root, c.path)) for c in changes)
        lines = self._reading_guard() if source.dialect == "duckdb" else []
        lines += [self._call("make_folder", self._path(f)) for f in folders if f != self._cwd]
        if source.path:
            place = [self._path(source.path)]
        else:
            place = ["':memory:'"] if source.dialect == "sqlite" or into else []
        tables = [f"{n}={n}" for n in self._record.inputs if n.isidentifier()]
        return "\n".join(
            [*lines, self._call(source.dialect + rows, query, *place, *target, *tables)]
        )

    def _reading_guard(self) -> list[str]:
        """Any line that stops a query if plain DuckDB would read other values from its files."""
        record, result = self._record, self._record.result
        if result and result.details.csv_adapted:
            remarks = _READING_REMARK.findall(result.text)
            how = shortened("\n".join(remarks) or "The journal does not say how.", 2_000)
            self.notes.append(f"{_READ_DIFFERENTLY} {_REMEDY}\n\n{block(how)}")
            return [self._call("stop", repr(f"{_READ_DIFFERENTLY} {how} {_REMEDY}"))]
        actions = (finding.action for finding in record.verdict.findings) if record.verdict else ()
        paths = {action.subject for action in actions if action.kind is ActionKind.READ}
        paths.update(os.path.join(self._root, name) for name in (result.reads if result else ()))
        names = sorted(os.path.relpath(p, self._cwd) for p in paths if format_by_name(p) is CSV)
        if names and "all_varchar" not in self._arguments["query"].lower():
            return [self._call("check_csv", *map(repr, names))]
        return []

    def _git_commit(self) -> str:
        """Name the exact files committed, since `git add` would also take those that policy hid."""
        message = literal(self._arguments["message"])
        if (files := self._record.details.committed) is not None:
            return self._call("git_commit", message, repr(list(files))) if files else ""
        if paths := self._arguments.get("paths"):
            self.notes.append(
                "The next commit's files are not all on record. List them, from the top of the "
                f"repository. It was asked to take these:\n\n{block(chr(10).join(paths))}"
            )
            return self._call("git_commit", message, self._missing("the files to commit"))
        return self._call("git_commit", message)

    def _path(self, given: str) -> str:
        path = os.path.join(self._cwd, os.path.expanduser(given) if given[:2] == "~/" else given)
        if not within(os.path.normpath(path), self._root):
            path = os.path.realpath(path)
        if not within(os.path.normpath(path), self._root):
            self.notes.append("The next step writes outside the workspace. Check its path.")
            return repr(path)
        return repr(given if path == f"{self._cwd}/{given}" else os.path.relpath(path, self._cwd))

    def _rooted(self, code: str) -> str:
        """Replace the workspace's path, so that a run in a copy does not write to the original."""
        marked = re.sub(rf"(?<![\w.-]){re.escape(self._root)}(?![\w-]|\.\w)", "<workspace>", code)
        return literal(code) if marked == code else self._call("rooted", literal(marked))

    def _missing(self, what: str) -> str:
        return self._call("missing", repr(what))

    def _call(self, method: str, *arguments: str) -> str:
        return call(f"{self._helper}.{method}", *arguments)
