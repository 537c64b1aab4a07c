"""Post one chat message. The URL is a secret, so no error quotes any part of it."""

import base64
import json
import os
import socket
import ssl
from http.client import HTTPException, InvalidURL
from urllib import request as urllib
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from nbgate.policy.hosts import is_loopback
from nbgate.tools.network.upstream import tls_context

TIMEOUT_SECONDS = 10

_NOT_A_URL = "`webhook` is not an http:// or https:// URL"


class Undelivered(Exception):
    """The message was not delivered."""

    def __init__(self, why: str, *, is_transient: bool = False) -> None:
        super().__init__(why)
        self.is_transient = is_transient


def request(url: str, text: str) -> urllib.Request:
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise Undelivered(_NOT_A_URL)
    headers = {"Content-Type": "application/json", "User-Agent": "nbgate"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    # `text` alone, since some receivers refuse a field that they do not know.
    body = json.dumps({"text": text}).encode()
    return urllib.Request(parts._replace(netloc=host).geturl(), body, headers)


def post(url: str, text: str) -> None:
    made = request(url, text)
    try:
        _opener(urlsplit(made.full_url).hostname or "").open(made, timeout=TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        is_transient = error.code in (408, 429) or error.code >= 500
        raise Undelivered(
            f"the receiver answered {error.code}", is_transient=is_transient
        ) from None
    except (InvalidURL, UnicodeError):
        raise Undelivered(_NOT_A_URL) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise Undelivered(_why(cause), is_transient=True) from None


def _opener(host: str) -> urllib.OpenerDirector:
    """An opener that follows no redirect, and uses the environment's proxy."""
    opener = urllib.OpenerDirector()
    for handler in (
        urllib.ProxyHandler({} if is_loopback(host) else None),
        urllib.HTTPHandler(),
        urllib.HTTPSHandler(context=tls_context()),
        urllib.HTTPErrorProcessor(),
        urllib.HTTPDefaultErrorHandler(),
        urllib.UnknownHandler(),
    ):
        opener.add_handler(handler)
    return opener


def _why(cause: object) -> str:
    if isinstance(cause, TimeoutError):
        return f"the receiver did not answer within {TIMEOUT_SECONDS} seconds"
    if isinstance(cause, ssl.SSLError):
        return f"no trusted TLS connection could be made ({cause.reason})"
    if isinstance(cause, socket.gaierror):
        return "the receiver's name was not found"
    if isinstance(cause, OSError) and cause.errno:
        return f"the receiver cannot be reached ({os.strerror(cause.errno)})"
    return "the receiver or the proxy gave no valid answer"
