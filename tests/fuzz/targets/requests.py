"""A real gate answers or refuses each frame, has no internal error, and stays open.

Its policy denies every tool, so whatever a frame asks for, nothing runs.
"""

import json
import logging
import socket
from contextlib import closing, contextmanager

import pytest

from nbgate.client.connection import Connection
from nbgate.core import events, protocol
from nbgate.core.errors import ErrorCode, GateError, GateUnreachable
from nbgate.gate.transport.socket_server import SocketServer
from tests.fuzz.targets import JSON_WORDS, nothing_logged
from tests.fuzz.targets.streams import framed
from tests.support.driver import Driver
from tests.support.site import Site
from tests.support.sockets import connect_to

_CALLER = {"caller": "CALLER"}
_CALL = {**_CALLER, "run_id": "r", "tool": "read_file", "arguments": {"path": "a", "limit": 1}}
_BATCH = {**_CALLER, "run_id": "r", "route": "nobody", "agent": None}
_SPEC = {"name": "f", "description": "", "input_schema": {}, "risk": "L0", "effect": "read"}
_TALKS = [
    [{"type": "invoke", "route": "nobody", "agent": "a", **_CALL}],
    [{"type": "invoke", "route": "card", "batch": ["b", 0], "call_id": "c", **_CALL}],
    [{"type": "explain", **_CALL}, {"type": "cancel", "reason": "No."}],
    [{"type": "attach", "caller_id": "k"}, {"type": "register", "spec": _SPEC}],
    [{"type": "list_calls", "limit": 2, **_CALLER}, {"type": "list_pending"}],
    [{"type": "open_run", "settings": {"max_calls": 3, "network": ["a"]}, **_CALLER}],
    [{"type": "close_run", "run_id": "r"}, {"type": "forget", "call_id": "c"}],
    [{"type": "list_grants", "revoke": [], **_CALLER}, {"type": "show_run", **_CALLER}],
    [{"type": "mode", "switch_to": "ask", **_CALLER}, {"type": "trust", **_CALLER}],
    [{"type": "list_calls", "limit": 2**63, "caller": None}],
    [{"type": "list_tools", "wanted": "a", "run_id": "r", **_CALLER}],
    [{"type": "overrule", "call_id": "c", **_CALLER}],
    [{"type": "open_batch", **_BATCH, "calls": [["read_file", {"path": "a"}, None]]}],
    [{"type": "put_artifact", "name": "a", "mime": "text/plain", "data": "YQ=="}],
]
SEEDS = ["\n".join(map(json.dumps, talk)) for talk in _TALKS]
WORDS = [*JSON_WORDS, "\n", "\n\0\0\0", '"own":true,', '"withdrawn":true,', '"unreadable":"x",']
_ANSWERED = protocol.Invoke | protocol.Attach | protocol.Query


@contextmanager
def target(folder):
    with closing(Site(folder)) as site, pytest.MonkeyPatch.context() as env:
        site.enter(env)
        site.policy('rule = [{decision = "deny", tool = "*"}]')
        with (
            closing(Driver(site, logging.getLogger("nbgate.fuzz"))) as driver,
            closing(SocketServer(driver.gate)) as socket_server,
        ):
            caller = driver.caller().model_dump_json().encode()
            yield lambda data: check(socket_server, data, caller)


def check(socket_server, data, caller):
    # The caller is not fuzzed, since its paths would lead the gate out of this folder.
    if b"interpreter" in data or b"doctor" in data:
        return False
    with nothing_logged():
        is_served = _talk(socket_server, data.replace(b'"CALLER"', caller).split(b"\n"))
        assert _talk(socket_server, [b'{"type": "list_pending"}'])
    return is_served


def _talk(socket_server, lines):
    sock = connect_to(socket_server)
    with closing(Connection(sock)) as connection:
        connection.send(protocol.Hello(protocol=protocol.VERSION, token=socket_server.token("k")))
        try:
            for line in lines:
                sock.sendall(framed(line))
                if _expects_answer(line):
                    _await_answer(connection)
                if line.startswith(b"\0"):
                    break
            sock.shutdown(socket.SHUT_WR)
            while connection.receive(60) is not None:
                pass
        except GateError as error:
            assert error.code is not ErrorCode.INTERNAL  # noqa: PT017
            return False
        except (GateUnreachable, ConnectionError):
            return True
    raise AssertionError("The gate did not hang up.")


def _expects_answer(line):
    try:
        return isinstance(protocol.from_client().validate_json(line), _ANSWERED)
    except ValueError:
        return not line.startswith(b"\0")


def _await_answer(connection):
    while not isinstance(message := connection.receive(60), events.Finished | protocol.Reply):
        assert message is not None, "The gate did not answer."
    if isinstance(message, events.Finished):
        assert not message.result.ok
        assert message.result.error_code is not ErrorCode.INTERNAL
