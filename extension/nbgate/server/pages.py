"""Serve the inbox page, which also shows single cards, and the OpenAPI spec."""

from html import escape
from importlib.resources import files
from string import Template

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import JupyterHandler
from tornado import web

from nbgate.server.base import Handler, route

_CSP = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)


class PageHandler(JupyterHandler):
    """Serves the inbox's HTML, under a strict content security policy."""

    auth_resource = "nbgate"

    def initialize(self, name: str = "") -> None:
        pass

    @property
    def content_security_policy(self) -> str:
        return f"{super().content_security_policy}; {_CSP}"

    @web.authenticated
    @authorized(action="read")  # type: ignore[untyped-decorator]
    def get(self, confirmation_id: str = "") -> None:
        _ = self.xsrf_token  # Reading it sets the XSRF cookie that an answer needs.
        page = Template(files("nbgate_widgets").joinpath("page.html").read_text("utf-8"))
        root = self.settings["nbgate_host"].root
        values = {"base": self.base_url, "id": confirmation_id, "root": str(root)}
        values["files"] = self._files_url()
        self.finish(page.substitute({name: escape(value) for name, value in values.items()}))

    def _files_url(self) -> str:
        """The URL prefix of a link that opens a notebook. Empty with no front end."""
        apps = self.serverapp.extension_manager.extension_apps if self.serverapp else {}
        starts_in_notebook = self.default_url.rstrip("/").endswith("/tree")
        if "notebook" in apps and (starts_in_notebook or "jupyterlab" not in apps):
            return f"{self.base_url}notebooks/"
        return f"{self.base_url}lab/tree/" if "jupyterlab" in apps else ""


class SpecHandler(Handler):
    """Serves `openapi.yaml`."""

    @route("read")
    async def get(self) -> None:
        spec = files("nbgate.server").joinpath("openapi.yaml").read_bytes()
        self.finish(spec, set_content_type="application/yaml")
