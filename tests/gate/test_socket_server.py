"""The socket, as a client of another version or a broken one would meet it."""

import socket
from contextlib import closing

import pytest

from nbgate.client.connection import Connection
from nbgate.core import events, protocol
from nbgate.core.call import Route
from nbgate.core.confirmation import Answer
from nbgate.core.errors import GateError
from nbgate.gate.transport.socket_server import SocketServer
from tests.support.site import eventually
from tests.support.sockets import connect_to


@pytest.fixture
def socket_server(driver):
    with closing(SocketServer(driver.gate)) as opened:
        yield opened


def connect(socket_server, *messages, version=protocol.VERSION, token=None):
    connection = Connection(connect_to(socket_server))
    connection.send(
        protocol.Hello(protocol=version, token=token or socket_server.token("k")), *messages
    )
    return connection


def write(driver, path, route):
    arguments = {"path": path, "content": ""}
    return protocol.Invoke(
        caller=driver.caller(), route=route, tool="write_file", arguments=arguments, run_id="r"
    )


def until(connection, kind):
    while not isinstance(message := connection.receive(60), kind):
        assert message is not None
    return message


def test_another_protocol_version_is_told_what_to_do(socket_server):
    with pytest.raises(GateError, match="Install the same version"):
        connect(socket_server, protocol.ListPending(), version=99).receive(60)


@pytest.mark.parametrize("token", ["guess", "k.0000", "é"])
def test_a_wrong_credential_is_refused(socket_server, token):
    with pytest.raises(GateError, match="credential"):
        connect(socket_server, protocol.ListPending(), token=token).receive(60)


@pytest.mark.parametrize("raw", [b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\2{}", b"\0\0\0\1\xff"])
def test_nonsense_is_refused_and_the_socket_stays_open(socket_server, raw):
    sock: socket.socket = connect_to(socket_server)
    sock.sendall(raw)
    with pytest.raises(GateError, match="cannot read the request"):
        Connection(sock).receive(60)
    assert connect(socket_server, protocol.ListPending()).reply(60) == []


def test_a_call_with_a_card_gets_no_means_to_answer(site, driver, socket_server):
    connection = connect(socket_server, write(driver, "a", Route.CARD))
    assert until(connection, events.NeedsConfirmation).token is None
    connection.send(
        protocol.PromptAnswer(token=socket_server.token("k"), answer=Answer(approved=True))
    )
    connection.send(protocol.Cancel(reason="Done."))
    assert until(connection, events.Settled).confirmation.state == "cancelled"
    assert site.read("a") is None


def test_a_prompts_token_answers_its_own_call_alone(site, driver, socket_server):
    one, two = (connect(socket_server, write(driver, path, Route.PROMPT)) for path in "ab")
    token = until(one, events.NeedsConfirmation).token
    until(two, events.NeedsConfirmation)
    yes = protocol.PromptAnswer(token=token, answer=Answer(approved=True, route="card"))
    two.send(yes, protocol.Cancel(reason="Done."))
    one.send(yes)
    assert until(two, events.Finished).result.status == "cancelled"
    result = until(one, events.Finished).result
    assert driver.gate.record(result.call_id).answered_by == "prompt"
    assert (site.read("a"), site.read("b")) == ("", None)


def test_a_caller_that_hangs_up_takes_its_confirmation_with_it(driver, socket_server):
    with closing(connect(socket_server, write(driver, "a", Route.CARD))) as connection:
        asked = until(connection, events.NeedsConfirmation).confirmation
    eventually(lambda: driver.gate.record(asked.call_id).status == "cancelled")
    assert driver.gate.pending() == []
