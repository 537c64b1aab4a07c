"""Wire the gate into a Jupyter server."""

import asyncio
import os
from importlib.resources import files
from urllib.parse import urlsplit

from jupyter_server.extension.application import ExtensionApp
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join

from nbgate.gate.settings import NbGate
from nbgate.server import kernels, telemetry
from nbgate.server.file_events import ContentsObserver
from nbgate.server.host import Host
from nbgate.server.live import InboxNotifier
from nbgate.server.routes import ROUTES


def public_url(server: ServerApp) -> str | None:
    """Where a browser reaches this server, if that can be known from here."""
    if "JUPYTERHUB_SERVICE_PREFIX" in os.environ:
        # The server's own port is behind the hub's proxy.
        given = os.environ.get("JUPYTERHUB_PUBLIC_URL") or os.environ.get("JUPYTERHUB_HOST", "")
    else:
        given = server.custom_display_url or server.connection_url
    parts = urlsplit(given)
    host = parts.netloc.rpartition("@")[2]
    if parts.scheme not in ("http", "https") or not host:
        return None
    return f"{parts.scheme}://{host}{server.base_url}"


class NbGateApp(ExtensionApp):
    """The server extension: starts the gate, registers the routes and hooks into kernels."""

    name = "nbgate"
    classes = [NbGate]  # noqa: RUF012

    def initialize_settings(self) -> None:
        server = self.serverapp
        assert server is not None
        self.static_paths = [str(files("nbgate_widgets") / "static")]
        self._host = host = Host(NbGate(config=self.config), self.log, server.root_dir)
        host.gate.serve_cards_at(url_path_join(server.base_url, "nbgate/confirmations/"))
        self.settings["nbgate_host"] = host
        self._notifier = self.settings["nbgate_notifier"] = InboxNotifier(host)
        kernels.announce(server.kernel_manager, host)
        ContentsObserver(server.contents_manager, host.gate.governor).follow()

    def initialize_handlers(self) -> None:
        self.handlers.extend(ROUTES)

    async def _start_jupyter_server_extension(self, serverapp: ServerApp) -> None:
        assert serverapp.event_logger is not None
        observer = telemetry.observer(serverapp.event_logger, asyncio.get_running_loop())
        self._host.gate.observe(observer)
        await self._host.start(public_url(serverapp))

    async def stop_extension(self) -> None:
        self._notifier.stop()
        await self._host.stop()
