"""How a request to a server fails. Each message follows the words `The MCP server NAME`."""

import sys


class Failure(Exception):
    """A request to an MCP server did not give a result."""


class NotSent(Failure):
    """The server did not take the request in, so nothing ran."""


class CutOff(Failure):
    """The server may have acted on the request, which must not be sent again."""


class ServerRefused(Failure):
    """The server answered with an error of the protocol, or with nonsense."""


def sdk_missing(error: ImportError) -> str:
    return (
        f"needs version 2 of the MCP SDK ({error}). Install it where the gate runs, with: "
        f"{sys.executable} -m pip install 'nbgate[agents]'"
    )
