"""Wire the gate into a Jupyter server."""

import asyncio
from importlib.resources import files

from jupyter_server.extension.application import ExtensionApp
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join

from nbgate.gate.settings import NbGate
from nbgate.server import editor, kernels, telemetry
from nbgate.server.host import Host
from nbgate.server.live import Lookout
from nbgate.server.routes import ROUTES


class NbGateApp(ExtensionApp):
    name = "nbgate"
    classes = [NbGate]  # noqa: RUF012

    def initialize_settings(self) -> None:
        server = self.serverapp
        assert server is not None
        self.static_paths = [str(files("nbgate_widgets") / "static")]
        self._host = host = Host(NbGate(config=self.config), self.log, server.root_dir)
        host.gate.services.pages = url_path_join(server.base_url, "nbgate/confirmations/")
        self.settings["nbgate_host"] = host
        self._lookout = self.settings["nbgate_lookout"] = Lookout(host)
        kernels.announce(server.kernel_manager, host)
        editor.follow_saves(server.contents_manager, host.gate.governor)
        editor.follow_notebooks(server.contents_manager, host.gate.governor)

    def initialize_handlers(self) -> None:
        self.handlers.extend(ROUTES)

    async def _start_jupyter_server_extension(self, serverapp: ServerApp) -> None:
        assert serverapp.event_logger is not None
        observer = telemetry.observer(serverapp.event_logger, asyncio.get_running_loop())
        self._host.gate.services.observers.append(observer)
        await self._host.start()

    async def stop_extension(self) -> None:
        self._lookout.stop()
        await self._host.stop()
