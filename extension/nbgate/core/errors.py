"""The errors that cross package lines. This module stays free of heavy imports."""

from enum import StrEnum


class ErrorCode(StrEnum):
    """Why a call or a request did not succeed, for programs."""

    INVALID_ARGUMENTS = "invalid_arguments"
    UNKNOWN_TOOL = "unknown_tool"
    NOT_EXECUTABLE = "not_executable"
    PERMISSION_DENIED = "permission_denied"
    POLICY_INVALID = "policy_invalid"
    SANDBOX_UNAVAILABLE = "sandbox_unavailable"
    STORE_UNAVAILABLE = "store_unavailable"
    PLUGIN_FAILED = "plugin_failed"
    TOOL_FAILED = "tool_failed"
    TIMEOUT = "timeout"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    INTERNAL = "internal_error"


class GateError(Exception):
    """An expected failure. Its message names the cause and is fit for a model to read."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class ToolError(Exception):
    """Raise this in a tool to fail the call with a message that the model will read."""


class GateUnreachable(ConnectionError):
    """The gate did not answer. nbgate never falls back to a laxer one."""
