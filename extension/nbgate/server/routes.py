"""Every route, relative to the server's base URL. `openapi.yaml` describes those of the API."""

from nbgate.server import (
    calls,
    confirmations,
    documents,
    drafts,
    history,
    inbox,
    live,
    notebooks,
    overrule,
    pages,
    rows,
    tools,
)

_PART = "([^/]+)"

API: dict[str, type] = {
    "openapi.yaml": pages.SpecHandler,
    "tools": tools.ToolsHandler,
    "tools/capabilities": tools.CapabilitiesHandler,
    "tools/calls": history.CallsHandler,
    "tools/calls/{id}": calls.CallHandler,
    "tools/calls/{id}/stream": calls.CallStreamHandler,
    "tools/calls/{id}/cancel": calls.CancelHandler,
    "tools/calls/{id}/undo": history.UndoHandler,
    "tools/calls/{id}/apply": history.ApplyHandler,
    "tools/drafts": drafts.DraftsHandler,
    "tools/drafts/{id}/review": drafts.ReviewDraftHandler,
    "tools/{name}": tools.ToolHandler,
    "tools/{name}/invoke": calls.InvokeHandler,
    "tools/{name}/invoke/stream": calls.InvokeStreamHandler,
    "safety/confirmations": confirmations.PendingHandler,
    "safety/confirmations/{id}": confirmations.ConfirmationHandler,
    "safety/confirmations/{id}/approve": confirmations.ApproveHandler,
    "safety/confirmations/{id}/reject": confirmations.RejectHandler,
}

INBOX: dict[str, type] = {
    "live": live.LiveHandler,
    "documents": documents.DocumentsHandler,
    "choices": inbox.ChoicesHandler,
    "chart": inbox.ChartHandler,
    "calls/{id}": inbox.PastCallHandler,
    "calls/{id}/overrule": overrule.OverruleHandler,
    "outcomes/{id}": inbox.OutcomeHandler,
    "progress/{id}": inbox.ProgressHandler,
    "progress/{id}/stop": inbox.StopHandler,
    "lineage": inbox.LineageHandler,
    "server": notebooks.ServerHandler,
    "mode": notebooks.ModeHandler,
    "mode/switch": notebooks.SwitchModeHandler,
    "rows/{id}": rows.RowsHandler,
    "rows/{id}/csv": rows.RowsCsvHandler,
    "workspaces": inbox.WorkspacesHandler,
    "policy": inbox.PolicyHandler,
    "policy/trust": inbox.TrustHandler,
    "policy/revoke": inbox.RevokeHandler,
    "doctor": inbox.DoctorHandler,
}

ROUTES: list[tuple[str, type]] = [
    *((f"/nbgate/api/{path.format(id=_PART, name=_PART)}", h) for path, h in API.items()),
    *((f"/nbgate/inbox/{path.format(id=_PART)}", h) for path, h in INBOX.items()),
    ("/nbgate/?", pages.PageHandler),
    (f"/nbgate/confirmations/{_PART}", pages.PageHandler),
]
