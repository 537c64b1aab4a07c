"""The JSON forms of a call's outcome, shared by replies and server-sent events."""

from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import JsonObject
from nbgate.core.result import Result

_RAN = (None, ErrorCode.TOOL_FAILED, ErrorCode.TIMEOUT)
_SHOWN = {"confirmation_id", "call_id", "risk_level", "reason"}


def has_run(result: Result) -> bool:
    """Whether the tool ran at all, even if it failed or timed out."""
    return result.error_code in _RAN


def result_of(result: Result) -> JsonObject:
    return {**result.model_dump(mode="json", exclude={"details"}), "ok": result.ok}


def completion_of(result: Result) -> JsonObject:
    return {"status": "completed", "result": result_of(result)}


def failure_of(result: Result) -> JsonObject:
    failure = {"error_code": result.error_code, "error_message": result.text}
    return {**failure, "call_id": result.call_id, "result": result_of(result)}


def error_of(error: GateError) -> JsonObject:
    return {"error_code": error.code, "error_message": error.message}


def waiting_of(confirmation: Confirmation) -> JsonObject:
    return {"status": "requires_confirmation", **confirmation.model_dump(include=_SHOWN)}
