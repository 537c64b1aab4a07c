"""Chromium on a real JupyterLab or Notebook 7."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import textwrap
from itertools import count
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from tests.support.server import TOKEN, Server

OLD_KERNEL = "ipykernel6"
PATIENCE_MS = 60_000
VIEWPORT = {"width": 1200, "height": 1000}
WRITE = """
import nbgate
def write(name, content="x"):
    return nbgate.invoke("write_file", {"path": name, "content": content})
"""
_numbers = count()
_open_tabs = set()


def launch(playwright):
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    found = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    plain = ["--disable-quic", "--disable-gpu", "--disable-software-rasterizer"]
    return playwright.chromium.launch(executable_path=found, args=[*quiet, *plain])


def add_old_kernel(site):
    """The same Python, with ipykernel 6 in front of its own."""
    folder = Path(sys.prefix, "share", "nbgate-tests", OLD_KERNEL)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ipykernel").exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
            subprocess.run([*pip, folder, "ipykernel==6.29.5", "nest-asyncio==1.6.0"], check=True)
    spec = site.store.parent / "kernels" / OLD_KERNEL / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    fields = {"argv": argv, "display_name": OLD_KERNEL, "env": {"PYTHONPATH": str(folder)}}
    spec.write_text(json.dumps({**fields, "language": "python"}))


class Tab:
    """A page that tests hand on to each other, since Lab takes longer to load than most to run."""

    def __init__(self, browser):
        self._browser, self._page = browser, None

    def take(self):
        if self._page is None:
            context = self._browser.new_context(viewport=VIEWPORT)
            context.set_default_timeout(PATIENCE_MS)
            self._page = context.new_page()
            _open_tabs.add(self)
            self._page.on("dialog", lambda dialog: dialog.accept())
        return self._page

    def tidy(self):
        """Leave a Lab with nothing open, or else no page at all."""
        page = self._page
        if page.is_closed() or not _shows_lab(page):
            return self.close()
        for other in set(page.context.pages) - {page}:
            other.close()
        for routed in (page, page.context):
            routed.unroute_all(behavior="ignoreErrors")
        page.context.set_offline(False)
        page.set_viewport_size(VIEWPORT)
        page.emulate_media(color_scheme="light", reduced_motion="null", forced_colors="null")
        page.evaluate("jupyterapp.shell.collapseRight()")
        return page.evaluate("[...jupyterapp.shell.widgets('main')].forEach((w) => w.dispose())")

    def close(self):
        page, self._page = self._page, None
        _open_tabs.discard(self)
        if page is not None:
            page.context.close()

    def shows(self, server):
        return any(page.url.startswith(server.url) for page in self._page.context.pages)


class LabServer(Server):
    """A server that browsers use."""

    def close(self):
        """Jupyter never exits if it is stopped while it reads a folder, as Lab keeps asking it to.

        The request's thread, which is anyio's and no daemon, then waits for ever.
        """
        for tab in [tab for tab in _open_tabs if tab.shows(self)]:
            tab.close()
        if self.process.poll() is None:
            for _ in range(3):  # The requests that were under way take turns with these.
                self.request("GET", "api/contents")
        self.stop()


def _shows_lab(page):
    return page.evaluate(
        "window.jupyterapp?.name == 'JupyterLab' && !document.querySelector('.jp-Dialog')"
    )


def new_notebook(server, cells, kernel="python3"):
    file = server.site.workspace / f"case{next(_numbers)}/work.ipynb"
    file.parent.mkdir()
    spec = {"name": kernel, "display_name": kernel, "language": "python"}
    code = [_code(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": spec}), file)
    return file


def url_of(server, file, app):
    # A workspace of its own, or Lab would reopen the notebooks of earlier tests.
    route = f"lab/workspaces/{file.parent.name}/tree" if app == "lab" else "notebooks"
    return f"{server.url}{route}/{file.parent.name}/{file.name}?token={TOKEN}"


class Notebook:
    """One notebook, open in a page, in a folder that is its own workspace."""

    def __init__(self, page, server, cells, app="lab", kernel="python3"):
        self.page, self.server = page, server
        self.file = new_notebook(server, cells, kernel)
        self.folder = self.file.parent
        self.name = f"{self.folder.name}/{self.file.name}"
        self.cards = page.locator(".nbgate-card:not(.nbgate-settled):has(fieldset)")
        self.open(app)

    def open(self, app):
        is_loaded = self.page.url.startswith(f"{self.server.url}lab/") and _shows_lab(self.page)
        if app == "lab" and is_loaded and not self.page.locator(".jp-Notebook").count():
            self.command("docmanager:open", path=self.name)
        else:
            self.page.goto(url_of(self.server, self.file, app))
        self.wait_for_kernel()

    def wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.status == 'idle'", polling=50)

    def command(self, name, **arguments):
        """Start one of the menu's commands, without waiting for it to end."""
        self.page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])

    def use_theme(self, name):
        theme = f"JupyterLab {name}"
        self.command("apputils:change-theme", theme=theme)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def run_all(self):
        self.page.get_by_role("menuitem", name="Run", exact=True).click()
        self.page.locator(".lm-Menu [data-command$=':run-all']").click()

    def output(self, number):
        return self.page.locator(".jp-CodeCell").nth(number).locator(".jp-OutputArea")

    def card(self, text):
        card = self.cards.filter(has_text=text)
        expect(card).to_have_count(1)
        return card

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.file, as_version=4)

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else None


def _code(text):
    return nbformat.v4.new_code_cell(textwrap.dedent(text).strip())


def click(card, name):
    card.get_by_role("button", name=name, exact=True).click()


def show_panel(page):
    page.wait_for_function("window.jupyterapp?.commands.hasCommand('nbgate:open')")
    page.evaluate("jupyterapp.commands.execute('nbgate:open')")
    return page.locator("#nbgate-panel")
