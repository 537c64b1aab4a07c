"""Every route, against those who may not use it."""

import json
import re
import urllib.parse
from contextlib import closing
from http.client import HTTPConnection
from http.cookies import SimpleCookie

import pytest

from nbgate.server import calls, confirmations, history, tools
from nbgate.server.routes import API, INBOX
from tests.support.openapi import OPERATIONS, SPEC
from tests.support.server import TOKEN, Server
from tests.support.site import Site

PAGES = ["nbgate/", "nbgate/confirmations/any"]
AUTHORIZER = """
import json, pathlib
from jupyter_server.auth import Authorizer

class Refusing(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        if "Refuse-Me" not in handler.request.headers:
            return True
        pathlib.Path(self.parent.root_dir, "asked").write_text(json.dumps([action, resource]))
        return False

c.ServerApp.authorizer_class = Refusing
"""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site:
        (site.config / "jupyter_server_config.py").write_text(AUTHORIZER)
        with closing(Server(site)) as server:
            yield server


@pytest.fixture(scope="module")
def asked(guarded):
    return guarded.invoke("write_file", {"path": "a.txt", "content": "x"}).json


@pytest.fixture(scope="module")
def cookies(guarded):
    """A browser's, after logging in."""
    jar = SimpleCookie()
    response = guarded.request("GET", f"nbgate/?token={TOKEN}", headers={})
    for header in response.headers.get_all("Set-Cookie"):
        jar.load(header)
    return {name: morsel.coded_value for name, morsel in jar.items()}


@pytest.fixture(scope="module")
def kernel_token(guarded):
    with closing(guarded.kernel()) as kernel:
        return kernel.run("import os; print(os.environ['NBGATE_TOKEN'])").printed.strip()


def attempt(server, asked, method, path, headers):
    """A request that would work, but for its headers."""
    name = asked["confirmation_id" if path.startswith("safety") else "call_id"]
    body = None if method in ("GET", "DELETE") else {}
    response = server.request(
        method, "nbgate/api/" + path.format(id=name, name="shell"), body, headers
    )
    assert [one["call_id"] for one in server.waiting()] == [asked["call_id"]]
    return response.status


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_no_login_and_a_kernels_credential_are_refused(guarded, asked, kernel_token, method, path):
    xsrf = {"Cookie": "_xsrf=made-up", "X-XSRFToken": "made-up"}
    for headers in ({}, xsrf, {**xsrf, "Authorization": f"token {kernel_token}"}):
        assert attempt(guarded, asked, method, path, headers) == 403


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_a_login_without_its_xsrf_token_changes_nothing(guarded, asked, cookies, method, path):
    headers = {"Cookie": "; ".join(map("=".join, cookies.items()))}
    assert attempt(guarded, asked, method, path, headers) == (200 if method == "GET" else 403)


def test_a_login_with_its_xsrf_token_is_served(guarded, cookies):
    headers = {"Cookie": "; ".join(map("=".join, cookies.items())), "X-XSRFToken": cookies["_xsrf"]}
    assert guarded.request("POST", "nbgate/api/tools/list_files/invoke", {}, headers).status == 200


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_the_authorizer_is_asked_and_obeyed(guarded, asked, method, path):
    guarded.site.write("asked", "")
    headers = {"Authorization": f"token {TOKEN}", "Refuse-Me": "yes"}
    assert attempt(guarded, asked, method, path, headers) == 403
    assert json.loads(guarded.site.read("asked")) == [
        OPERATIONS[method, path]["x-action"],
        "nbgate",
    ]


INBOX_ACTIONS = {
    "policy/trust": "execute",
    "policy/revoke": "write",
    "mode/switch": "execute",
    "calls/{id}/overrule": "execute",
    "progress/{id}/stop": "execute",
}


@pytest.mark.parametrize("path", INBOX)
def test_the_inboxs_own_routes_are_guarded_alike(guarded, cookies, kernel_token, path):
    method, body = ("POST", {}) if path in INBOX_ACTIONS else ("GET", None)
    assert {"get", "post"} & vars(INBOX[path]).keys() == {method.lower()}

    def status(headers):
        return guarded.request(method, f"nbgate/inbox/{path.format(id='x')}", body, headers).status

    assert status({}) == status({"Authorization": f"token {kernel_token}"}) == 403
    if method == "POST":
        assert status({"Cookie": "; ".join(map("=".join, cookies.items()))}) == 403
    guarded.site.write("asked", "")
    assert status({"Authorization": f"token {TOKEN}", "Refuse-Me": "yes"}) == 403
    # Whoever holds that socket stands in for an editor.
    action = "execute" if path == "documents" else INBOX_ACTIONS.get(path, "read")
    assert json.loads(guarded.site.read("asked")) == [action, "nbgate"]


@pytest.mark.parametrize(("origin", "status"), [(None, 101), ("https://example.org", 403)])
def test_only_our_own_page_can_listen_for_updates(guarded, cookies, origin, status):
    address = urllib.parse.urlsplit(guarded.url)
    headers = {
        "Cookie": "; ".join(map("=".join, cookies.items())),
        "Origin": origin or f"http://{address.netloc}",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "c2l4dGVlbiBieXRlcyBvaw==",
    }
    with closing(HTTPConnection(address.netloc)) as connection:
        connection.request("GET", f"{address.path}nbgate/inbox/live", headers=headers)
        assert connection.getresponse().status == status


@pytest.mark.parametrize("path", PAGES)
def test_the_pages_need_a_login_and_the_authorizers_leave(guarded, path):
    with guarded.open("GET", path, headers={}) as response:
        assert "/login" in response.url
    headers = {"Authorization": f"token {TOKEN}", "Refuse-Me": "yes"}
    assert guarded.request("GET", path, headers=headers).status == 403


def test_the_address_of_a_page_stays_text(guarded):
    response = guarded.request("GET", "nbgate/confirmations/" + urllib.parse.quote('"><b>'))
    assert 'data-confirmation="&quot;&gt;&lt;b&gt;"' in response.text
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert not re.search(r"unsafe|\*|https?:|data:", policy)


def test_the_openapi_file_names_exactly_the_routes_that_are_served(guarded):
    verbs = ("get", "post", "put", "patch", "delete")
    served = {
        (v.upper(), path) for path, handler in API.items() for v in verbs if v in vars(handler)
    }
    assert served == set(OPERATIONS)
    assert re.match("openapi: 3", guarded.api("GET", "openapi.yaml").text)


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        ("Invocation", calls.Invocation),
        ("Act", history.ApplyBody),
        ("Undo", history.UndoBody),
        ("Edit", tools.ToolEditBody),
        ("Declaration", tools.DeclarationBody),
        ("Approval", confirmations.ApprovalBody),
        ("Rejection", confirmations.RejectionBody),
    ],
)
def test_the_openapi_file_names_exactly_the_fields_that_are_read(schema, body):
    described = SPEC["components"]["schemas"][schema]
    assert set(described["properties"]) == set(body.model_fields)
    assert set(described.get("required", ())) == set(body.model_json_schema().get("required", ()))
