"""What every API handler shares: authentication, JSON bodies and errors."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, TypeVar

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from tornado import web

from nbgate.core.arguments import field_problems, invalid, parse_arguments
from nbgate.core.call import Caller
from nbgate.core.errors import ErrorCode, GateError
from nbgate.gate.gate import Gate
from nbgate.journal.history import Filter
from nbgate.server.bodies import error_of
from nbgate.server.host import STOPPING, Host

M = TypeVar("M", bound=BaseModel)
F = TypeVar("F", bound=Filter)
Method = Callable[..., Awaitable[None]]

_JUPYTER_PARAMETERS = {"token", "_xsrf", "no_track_activity"}

STATUS = {
    ErrorCode.INVALID_ARGUMENTS: 422,
    ErrorCode.UNKNOWN_TOOL: 404,
    ErrorCode.NOT_FOUND: 404,
    ErrorCode.PERMISSION_DENIED: 403,
    ErrorCode.POLICY_INVALID: 403,
    ErrorCode.PLUGIN_FAILED: 403,
    ErrorCode.NOT_EXECUTABLE: 409,
    ErrorCode.CONFLICT: 409,
    ErrorCode.CANCELLED: 409,
    ErrorCode.EXPIRED: 409,
    ErrorCode.SANDBOX_UNAVAILABLE: 503,
    ErrorCode.STORE_UNAVAILABLE: 503,
}


def route(action: str) -> Callable[[Method], Any]:
    """Require a login and authorization for `action`, and turn a `GateError` into a JSON reply."""

    def decorate(method: Method) -> Any:
        @wraps(method)
        async def serve(self: "Handler", *args: str) -> None:
            try:
                if self.host.is_stopping:
                    raise GateError(ErrorCode.STORE_UNAVAILABLE, STOPPING)
                await method(self, *args)
            except GateError as error:
                self.set_status(STATUS.get(error.code, 500))
                self.set_header("Cache-Control", "no-store")
                self.finish(to_json(error_of(error)))

        return web.authenticated(authorized(action=action)(serve))

    return decorate


class Handler(APIHandler):
    """Base class of the API handlers: parses bodies and queries, and replies with JSON."""

    auth_resource = "nbgate"

    def initialize(self, name: str = "") -> None:
        self.host: Host = self.settings["nbgate_host"]
        self.gate: Gate = self.host.gate
        # A card polls, which must not keep an idle server from being culled.
        self._track_activity = self.request.method != "GET"

    @property
    def user(self) -> str:
        return str(getattr(self.current_user, "username", self.current_user))

    async def caller(self, workspace: str | None = None) -> Caller:
        folder = workspace or self.get_query_argument("workspace", "", strip=False)
        return await self.host.run(lambda: self.host.caller(folder))

    async def body(self, model: type[M]) -> M:
        def read() -> M:
            try:
                # Validate as JSON, where strict mode forbids coercion but takes enums as strings.
                return model.model_validate_json(
                    to_json(parse_arguments(self.request.body)), strict=True
                )
            except ValidationError as error:
                raise invalid(field_problems(error)) from None

        return await self.host.run(read)

    def query(self, model: type[M]) -> M:
        """Parse the query string as `model`. An empty parameter counts as absent."""
        names = self.request.query_arguments.keys() - _JUPYTER_PARAMETERS
        given = {name: self.get_query_argument(name, strip=False) for name in names}
        try:
            return model.model_validate({name: value for name, value in given.items() if value})
        except ValidationError as error:
            raise invalid(field_problems(error)) from None

    def filter(self, model: type[F]) -> F:
        """Parse a search of past calls. A relative `path` starts from the server's root."""
        where = self.query(model)
        return where.model_copy(update={"path": where.path and str(self.host.root / where.path)})

    async def reply(self, value: object) -> None:
        self.set_header("Cache-Control", "no-store")
        self.finish(await self.host.run(lambda: to_json(value)))
