"""OAuth for a server at a URL. The SDK runs the protocol, and this keeps what it gets."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any

from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import (
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthMetadata,
    OAuthToken,
    ProtectedResourceMetadata,
)
from pydantic import BaseModel

from nbgate.journal.files import write_private
from nbgate.tools.mcp.failures import Unauthorized

MASK = "${OAUTH_TOKEN}"

_EARLY_SECONDS = 30
"""A token is renewed this long before it expires, so that it cannot expire in transit."""


class _Stored(BaseModel):
    tokens: OAuthToken | None = None
    expires_at: float | None = None
    client: OAuthClientInformationFull | None = None
    issuer: OAuthMetadata | None = None
    resource: ProtectedResourceMetadata | None = None


class _Renewing(OAuthClientProvider):
    """Uses and renews the stored tokens. Where the SDK would start a login, the refusal stands."""

    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        for _ in range(2):
            async with aclosing(super().async_auth_flow(request)) as flow:
                outgoing = await anext(flow)
                while outgoing is not request:
                    response = yield outgoing
                    await response.aread()
                    outgoing = await flow.asend(response)
            # With the flow closed, its lock holds up no other request.
            if (yield request).status_code != 401:
                return
            self.context.token_expiry_time = time.time() - 1  # Rejected: renew the token and retry.


def _metadata(redirect_uri: str) -> OAuthClientMetadata:
    about = {"client_name": "nbgate", "token_endpoint_auth_method": "none"}
    return OAuthClientMetadata.model_validate({**about, "redirect_uris": [redirect_uri]})


class Login:
    """One server's login, in a file that the user's gates share. It is a `TokenStorage`."""

    _provider: OAuthClientProvider

    def __init__(self, url: str, file: Path) -> None:
        self._url, self._file = url, file
        self._stored = _Stored()
        self._secrets: set[str] = set()

    def provider(self) -> OAuthClientProvider:
        """For a gate."""
        self._provider = _Renewing(self._url, _metadata("http://127.0.0.1/callback"), self)
        self.reload()
        return self._provider

    def interactive(
        self,
        redirect_uri: str,
        client_id: str | None,
        show: Callable[[str], Awaitable[None]],
        receive: Callable[[], Awaitable[Any]],
    ) -> OAuthClientProvider:
        """For a new login. Any earlier one stands until this has its tokens."""
        if client_id:
            known = {"client_id": client_id, "redirect_uris": [redirect_uri]}
            self._stored.client = OAuthClientInformationFull.model_validate(known)
        metadata = _metadata(redirect_uri)
        self._provider = OAuthClientProvider(self._url, metadata, self, show, receive)
        return self._provider

    @property
    def has_tokens(self) -> bool:
        return self._stored.tokens is not None

    def reload(self) -> None:
        """Another gate may have renewed the tokens, which can void those held here."""
        try:
            self._stored = stored = _Stored.model_validate_json(self._file.read_bytes())
        except (OSError, ValueError):
            raise Unauthorized("has a login that cannot be read.") from None
        self._note_secrets()
        context = self._provider.context
        context.current_tokens, context.token_expiry_time = stored.tokens, stored.expires_at
        context.client_info, context.oauth_metadata = stored.client, stored.issuer
        context.protected_resource_metadata = stored.resource

    def masked(self, data: Any) -> Any:
        """JSON data without any token that this login has had, which a server might echo."""
        if isinstance(data, dict):
            return {self.masked(key): self.masked(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.masked(item) for item in data]
        for secret in self._secrets if isinstance(data, str) else ():
            data = data.replace(secret, MASK)
        return data

    async def get_tokens(self) -> OAuthToken | None:
        return self._stored.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        context, earlier = self._provider.context, self._stored.tokens
        if earlier and not tokens.refresh_token:
            tokens = tokens.model_copy(update={"refresh_token": earlier.refresh_token})
        seconds = tokens.expires_in
        lasts = None if seconds is None else seconds - min(_EARLY_SECONDS, seconds / 2)
        self._stored = _Stored(
            tokens=tokens,
            expires_at=None if lasts is None else time.time() + lasts,
            client=context.client_info,
            issuer=context.oauth_metadata,
            resource=context.protected_resource_metadata,
        )
        self._note_secrets()
        write_private(self._file, self._stored.model_dump_json(exclude_none=True).encode())

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self._stored.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self._stored.client = client_info

    def _note_secrets(self) -> None:
        tokens, client = self._stored.tokens, self._stored.client
        found = [tokens.access_token, tokens.refresh_token] if tokens else []
        self._secrets.update(filter(None, [*found, client.client_secret if client else None]))
