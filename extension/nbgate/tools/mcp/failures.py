"""How a request to a server fails. Each message follows the words `The MCP server NAME`."""

import secrets
import sys

from pydantic import ValidationError

from nbgate.core.arguments import field_problems
from nbgate.core.errors import GateError

NEVER_READ = secrets.token_hex()
"""Marks a call that the server exited without reading. It is random, so no server can forge it."""

FORGOTTEN = "has forgotten this session."


class Failure(Exception):
    """A request to an MCP server did not give a result."""


class NotSent(Failure):
    """The server never received the request, so nothing ran."""


class CutOff(Failure):
    """The server may have acted on the request, which must not be sent again."""


class ServerRefused(Failure):
    """The server answered with an error of the protocol, or with nonsense."""


class Unauthorized(ServerRefused):
    """The server wants credentials, or other ones."""


def disconnected(cause: BaseException | None, *, connected: bool) -> Failure:
    why = f" ({str(cause) or type(cause).__name__})" if cause else ""
    if not connected:
        return NotSent(f"cannot be reached{why}.")
    return CutOff(f"closed the connection{why}.")


def answered(status: int, code: int, message: str) -> Failure:
    """For an error of the protocol, and the HTTP status that it came with."""
    if message == NEVER_READ:
        return NotSent("exited before it read the call.")
    kind = f"HTTP {status}" if status >= 300 else f"error {code}"
    text = f"answered with {kind}: {message.rstrip('.')}."
    if status in (401, 403):
        return Unauthorized(text)
    # A proxy answers with 5xx when the server behind it dies or takes too long.
    return CutOff(text) if status >= 500 else ServerRefused(text)


def invalid_reply(error: ValidationError) -> Failure:
    problems = "; ".join(field_problems(error)[:3])
    return ServerRefused(f"sent a reply that is not valid MCP: {problems}.")


def first_leaf(error: BaseException) -> BaseException:
    """The SDK's task groups wrap an error in one exception group for each level."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def explained(error: BaseException) -> str:
    error = first_leaf(error)
    if isinstance(error, ImportError):
        return sdk_missing(error)
    if isinstance(error, Failure):
        return str(error)
    cause = error.message if isinstance(error, GateError) else f"{type(error).__name__}: {error}."
    return f"failed. {cause}"


def sdk_missing(error: ImportError) -> str:
    return (
        f"needs the MCP SDK ({error}). Install it where the gate runs, with: "
        f"{sys.executable} -m pip install 'nbgate[agents]'"
    )
