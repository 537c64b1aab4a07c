"""What the JupyterLab plugin asks about the server and its notebooks."""

import os
from contextlib import suppress

import psutil
from pydantic import Field
from tornado import web

from nbgate.core.call import Caller
from nbgate.core.enums import Mode
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import Frozen
from nbgate.core.record import ModeReport
from nbgate.server.base import Handler, route


class NotebookQuery(Frozen):
    """Names an open notebook."""

    path: str = Field(pattern=r"^[^\x00]+$")
    """From the server's root folder."""
    kernel: str | None = None


class ModeBody(Frozen):
    """The body of a request to switch a notebook's mode."""

    mode: Mode | None
    """None goes back to what the policy files say."""


class ServerHandler(Handler):
    """Returns the server's root folder, and the user's name if they see others' calls too."""

    @route("read")
    async def get(self) -> None:
        database = self.gate.journal.database
        is_auditor = False
        with suppress(GateError):  # The panel must open, to say what is wrong with the store.
            is_auditor = await self.host.run(lambda: database.is_auditor)
        await self.reply({"root": str(self.host.root), "auditor": is_auditor and database.user})


class ModeHandlerBase(Handler):
    """Base class of the handlers of a notebook's mode."""

    def _report(self, caller: Caller) -> dict[str, object]:
        report: ModeReport = self.gate.governor.mode(caller)
        unswitched = self.gate.governor.mode(caller.model_copy(update={"notebook": None}))
        return {
            **report.model_dump(),
            "usual": unswitched.mode,
            "is_switched": caller.mode_key in self.gate.journal.governance.snapshot().modes,
        }

    def _callers(self, query: NotebookQuery) -> list[Caller]:
        """A caller for the name that the kernel knows, and another if it was renamed since."""
        path = os.path.join(self.contents_manager.root_dir, query.path.strip("/"))
        if self.host.relative(path) is None:
            message = "`path` must be a notebook below the server's root folder."
            raise GateError(ErrorCode.INVALID_ARGUMENTS, message)
        names = dict.fromkeys((self._name_in_kernel(query.kernel) or path, path))
        return [self.host.kernel_at(os.path.realpath(os.path.dirname(n)), n) for n in names]

    def _name_in_kernel(self, kernel: str | None) -> str | None:
        """A kernel keeps the name that its notebook had when it started."""
        with suppress(web.HTTPError, KeyError, psutil.Error):
            manager = self.kernel_manager.get_kernel(kernel) if kernel else None
            if pid := getattr(manager and manager.provisioner, "pid", None):
                name: str | None = psutil.Process(pid).environ().get("JPY_SESSION_NAME")
                return name
        return None


class ModeHandler(ModeHandlerBase):
    """Returns a notebook's mode."""

    @route("read")
    async def get(self) -> None:
        query = self.query(NotebookQuery)
        await self.reply(await self.host.run(lambda: self._report(self._callers(query)[0])))


class SwitchModeHandler(ModeHandlerBase):
    """Switches a notebook's mode, as `%tool mode` does."""

    @route("execute")
    async def post(self) -> None:
        query, body, by = self.query(NotebookQuery), await self.body(ModeBody), f"lab:{self.user}"

        def switch() -> dict[str, object]:
            callers = self._callers(query)
            for caller in callers:
                self.gate.governor.switch_mode(caller, body.mode, by)
            return self._report(callers[0])

        await self.reply(await self.host.run(switch))
