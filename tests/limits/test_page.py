"""Each figure in docs/reference/limits.md is the one in the code."""

import re
from pkgutil import resolve_name

from nbgate.core.run import RunSettings
from nbgate.gate.settings import NbGate
from nbgate.policy.language.settings import McpSettings, Settings
from nbgate.sandbox.base import Confinement
from nbgate.server.history import CallQuery
from tests.support.site import REPOSITORY

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "MB": 10**6, "days": 86_400}
FIGURE = re.compile(rf"(\d[\d,]*\d|\d)(?: ({'|'.join(UNITS)}))?")
MB, DAY = UNITS["MB"], UNITS["days"]
DEFAULT, MCP = Settings(), McpSettings(url="https://example.org")


def constants(module, *names):
    return [resolve_name(f"nbgate.{module}:{name}") for name in names]


def bound(model, field, keyword):
    schema = model.model_json_schema()["properties"][field]
    return schema.get("anyOf", [schema])[0][keyword]


def in_the_code():
    c = constants
    return {
        "Arguments": c("core.arguments", "MAX_BYTES", "MAX_FIELDS", "MAX_VALUES", "MAX_DEPTH"),
        "An integer in them": c("core.arguments", "MAX_DIGITS"),
        "A magic's line, bar its JSON": c("notebook.line", "MAX_LENGTH"),
        "`call_id`, `trace_id`, `agent`": c("core.protocol", "MAX_ID"),
        "A run's name and `intent`": [
            bound(RunSettings, field, "maxLength") for field in ("name", "intent")
        ],
        "A path": c("policy.paths", "MAX_LENGTH"),
        "Calls in a batch": c("core.run", "MAX_BATCH") + c("gate.pipeline.batches", "MAX_TOGETHER"),
        "The reason for an answer": c("core.confirmation", "MAX_REASON"),
        "A confirmation's wait": [DEFAULT.approval.timeout_seconds],
        "Calls of an `%%agent` cell": c("notebook.agent", "MAX_CALLS"),
        "A message on the kernel's socket": c("core.protocol", "MAX_FRAME", "MAX_FRAME_VALUES")
        + c("core.arguments", "MAX_FIELDS"),
        "`text`, which the model reads": c("core.result", "MAX_TEXT"),
        "`stdout`, `stderr`": c("gate.call.output_capture", "MAX_STREAM_BYTES"),
        "Output that was cut, as an artifact": c("gate.call.output_capture", "MAX_ARTIFACT_BYTES"),
        "`put_artifact`": c("client.execution", "MAX_ARTIFACT_BYTES"),
        "A function's `value` in the journal": c("client.execution", "_MAX_RECORDED_VALUE"),
        "Plots and tables of a call": c("core.exhibit", "MAX_EXHIBITS", "MAX_IMAGE_BYTES"),
        "Pictures of a call that a model gets": c("core.image", "MAX_IMAGES", "MAX_BYTES"),
        "Pictures in one request of `%%agent`": c("agents.chat.asking", "MAX_PICTURES"),
        "A Plotly or Altair figure": c("core.exhibit", "MAX_CHART_BYTES"),
        "What `%%agent` is told of its notebook": c("tools.notebooks.read", "MAX_ABOVE")
        + c("agents.chat.notebook_context", "MAX_VARIABLES"),
        "`read_notebook`": c("tools.files.notebook_cells", "MAX_BYTES", "MAX_OUTPUT"),
        "`edit_notebook`: a Markdown cell": c("tools.notebooks.cell_edit", "MAX_MARKDOWN"),
        "Columns of a CSV file; keys of JSON records": c("tables.csv.layout", "MAX_COLUMNS")
        + c("tables.records", "MAX_KEYS"),
        "Edits of open notebooks that can be undone": c("tools.notebooks.live_edit", "MAX_KEPT"),
        "Time for an open notebook's page to answer": c("server.documents", "ANSWER_SECONDS"),
        "A unified diff": c("texts.diff", "MAX_LINES", "MAX_CHARACTERS"),
        "Text that is compared for a card": c("diffs.inside.texts", "MAX_TEXT_BYTES"),
        "Cells of a NumPy array whose changes are listed": c(
            "diffs.inside.comparers.arrays", "MAX_LISTED_CELLS"
        ),
        "Time for a card's summary; for a list of its rows": c(
            "gate.approval.diff_task", "SUMMARY_SECONDS"
        )
        + c("diffs.rows", "SECONDS"),
        "Memory for a card's summary": [c("tools.programs.parser_sandbox", "MEMORY_MB")[0] * MB],
        "Time": [DEFAULT.sandbox.timeout_seconds, *c("tools.programs.access", "MAX_SECONDS")],
        "Reads that are recorded one by one": c(
            "sandbox.launcher.read_log", "MAX_PATHS", "MAX_IN_FOLDER"
        ),
        "What a call read that is compared by content": c(
            "changes.reads.recorder", "MAX_HASHED_BYTES"
        ),
        "Temporary files that are followed in one `python` call": c(
            "tools.python.inside.temporary_files", "MAX_FILES"
        ),
        "Folders that are watched for a function's reads": c(
            "tools.watched_reads", "MAX_WATCHED_FOLDERS"
        ),
        "A file's lineage": c("gate.admin.lineage", "MAX_DEPTH", "MAX_CALLS", "MAX_SOURCES"),
        "Processes that outlive a `shell` command": c("tools.programs.pump", "GRACE_SECONDS"),
        "Memory": list(filter(None, [DEFAULT.sandbox.memory_mb])),
        "Processes and threads": [Confinement.max_processes],
        "A database that has no log and is only read": c(
            "sandbox.launcher.staging.snapshots", "MAX_READ_ONLY_COPY"
        ),
        "One file": [Confinement.max_file_mb * 2**20],
        "`read`, `write`, `credentials`": c("tools.programs.access", "MAX_PATHS"),
        "A `shell` command, for rules": [
            *c("policy.shell.syntax", "MAX_BYTES", "MAX_DEPTH", "MAX_PIPES"),
            *c("policy.shell.commands", "MAX_ACTIONS"),
            *c("policy.shell.syntax", "MAX_SECONDS"),
        ],
        "`inputs` and `outputs`": c("values.caller_side", "MAX_NAMES")
        + c("values.codec", "_MAX_DEPTH"),
        "The size of `outputs`": [],
        "The variables, or the value, that a call of a named run adds to the store": c(
            "journal.snapshots", "MAX_BYTES"
        ),
        "Time to restore and save variables": c("tools.python.exchange", "EXTRA_SECONDS"),
        "Conversations and code agents that keep variables": c(
            "tools.python.variables.ledgers", "MAX_NAMESPACES"
        ),
        "Cells of a conversation that can take their variables back": c(
            "tools.python.variables.ledger", "MAX_CELLS"
        ),
        "`read_file`: a line": c("tools.formatting", "ROOM"),
        "`search`, `list_files`: `pattern`": c(
            "tools.files.patterns", "MAX_LENGTH", "_MAX_UNROLLED"
        ),
        "`search`, `list_files`: time": [
            *c("tools.files.patterns", "MATCH_SECONDS"),
            *c("tools.files.walk", "MAX_SECONDS"),
        ],
        "`search`: matches": c("tools.files.search", "MAX_MATCHES", "_SHOWN"),
        "`edit_file`": [
            *c("tools.files.rewrite", "MAX_BYTES"),
            *c("tools.files.edit", "MAX_REPLACEMENTS"),
        ],
        "`git_commit`: `paths`": c("tools.git_commit", "MAX_PATHS"),
        "`sql`: `query`": c("tools.sql.tool", "MAX_QUERY")
        + c("tools.sql.language.syntax", "MAX_STATEMENTS", "MAX_TOKENS"),
        "`sql`: `value`": c("tools.sql.job", "MAX_ROWS", "MAX_BYTES"),
        "`sql`: `value` over HTTP": c("tools.sql.job", "MAX_JSON_ROWS", "MAX_JSON_BYTES"),
        "`sql`: a file or input that a server reads": c("tools.sql.local_tables", "MAX_BYTES"),
        "`sql`: changed rows of one table on a server": c(
            "tools.sql.rows.databases.base", "MAX_ROWS", "MAX_BYTES"
        ),
        "`sql`: reading those rows for a card": c("tools.sql.rows.writes", "PREVIEW_SECONDS"),
        "`sql`: files beside a database outside the workspace": c(
            "tools.sql.file_access", "MAX_NEIGHBOURS"
        ),
        "`fetch`: `url`": c("tools.fetch", "MAX_URL"),
        "`fetch`: the answer": c("tools.network.download", "MAX_BYTES"),
        "`fetch`: the way there": c("tools.fetch", "MAX_REDIRECTS", "MAX_SECONDS"),
        "The proxy": [
            *c("tools.network.proxy", "MAX_CONNECTIONS"),
            *c("tools.network.exchange", "MAX_HEADER_BYTES"),
            *c("tools.network.dialer", "CONNECT_SECONDS"),
        ],
        "MCP: time": [MCP.timeout_seconds, MCP.startup_seconds],
        "MCP: forms": c("tools.mcp.forms", "MAX_FIELDS") + c("tools.mcp.sdk2", "MAX_ROUNDS"),
        "MCP: size": c("tools.mcp.program", "MAX_MESSAGE_BYTES")
        + c("tools.mcp.session", "MAX_PAGES"),
        "Skills: descriptions": [
            *c("tools.skills.manifest", "MAX_DESCRIPTION"),
            *c("tools.skills.tool", "MAX_CATALOGUE"),
        ],
        "A policy file": c(
            "policy.language.syntax", "MAX_BYTES", "MAX_LINES", "MAX_ITEMS", "MAX_KEY_PARTS"
        ),
        "A condition, path or URL in it": c("policy.language.fields", "MAX_TEXT"),
        "Braces in a glob": c("policy.rules.patterns", "MAX_CHOICES", "MAX_WRITTEN_OUT"),
        "Secrets that are masked from a profile's files": c("policy.credentials", "MAX_FILES")
        + c("policy.secret_files", "MAX_BYTES"),
        "Private values": c("gate.privacy.indexer", "MAX_VALUES", "MAX_SECONDS"),
        "`python` code that is followed for private values": c("masking.code_flow", "MAX_CODE")
        + c("masking.expression_flow", "_MAX_STEPS"),
        "Output, where policy has `[[private]]`": c("gate.privacy.results", "MAX_STREAM")
        + c("gate.call.output_capture", "MAX_HELD_BYTES")
        + c("gate.pipeline.share", "MAX_EXPOSED_ARTIFACT"),
        "Hidden files whose secrets are masked": c("policy.hidden_secrets", "MAX_FILES")
        + c("policy.secret_files", "MAX_BYTES", "_MAX_AMBIGUOUS_BYTES"),
        "The search for secret files outside the workspace": c(
            "policy.confining.guarded", "MAX_OUTSIDE_FOLDERS"
        ),
        "What the reviewer is shown": [
            DEFAULT.reviewer.max_characters,
            *c("reviewer.review_input", "MAX_LISTED"),
        ],
        "Reviews": c("gate.approval.reviewer_routing", "MAX_REVIEWS", "MAX_REJECTIONS"),
        "Paths that a card's checkboxes name": c("diffs.choices", "MAX_PATHS"),
        "Tables of one call that are compared for `loses`": c("diffs.additions", "MAX_COMPARED"),
        "Earlier contents, for undo": [DEFAULT.changes.undo_mb * MB],
        "Changes that were not applied": [
            DEFAULT.changes.keep_days * DAY,
            DEFAULT.changes.unapplied_mb * MB,
        ],
        "Calls in the journal": [NbGate.retention_days.default() * DAY],
        "A search of the history's code": [bound(CallQuery, "search", "maxLength")],
        "Code that a card colours": c("server.highlighting", "MAX_HIGHLIGHTED"),
        "A page of history over HTTP": [bound(CallQuery, "limit", "maximum")],
        "Workspaces that keep a worker for HTTP callers": c(
            "gate.registry.http_resource_pool", "MAX_WORKSPACES"
        ),
        "An SSE reader": c("server.call_events", "BACKLOG_BYTES")
        + c("gate.call.event_stream", "_HISTORY_BYTES"),
        "A team's user": c("journal.postgres.team", "MAX_NAME", "CONNECTIONS"),
    }


def on_the_page():
    page = (REPOSITORY / "docs/reference/limits.md").read_text()
    rows = re.findall(r"^\| (.+?) \| (.+?) \|", page, re.M)
    return {
        what: [int(n.replace(",", "")) * UNITS.get(unit, 1) for n, unit in FIGURE.findall(limit)]
        for what, limit in rows
        if what != "What"
    }


def test_the_page_has_the_figures_of_the_code():
    assert on_the_page() == in_the_code()
