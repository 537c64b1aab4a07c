"""One server, kernel and model for all of these tests, since the frameworks are slow to import."""

import json
import re
import textwrap
from contextlib import closing

import pytest

from tests.support.model import QUIET, Model, calls, say
from tests.support.server import Server
from tests.support.site import REPOSITORY, Site


def writes_code(request):
    return "</code>" in (request.body.get("stop") or ())


def code(text):
    return say(f"Thought: so.\n<code>\n{textwrap.dedent(text).strip()}\n</code>")


class Bilingual(Model):
    """To a CodeAgent it says a turn's calls as Python."""

    def take(self, request):
        step = super().take(request)
        if not (writes_code(request) and getattr(step, "calls", ())):
            return step
        return code("\n".join(f"print({c.name}(**{c.arguments!r}))" for c in step.calls))


def finish(request):
    return (
        calls(("final_answer", {"answer": "Done."}))
        if "final_answer" in request.tools or writes_code(request)
        else say("Done.")
    )


class Lab:
    def __init__(self, site, server, model):
        self.site, self.server, self.model = site, server, model
        self.kernel = server.kernel()
        self.cell = None
        model.otherwise = finish
        # LangGraph would ask a web service to draw a graph that is a cell's last value.
        self.run("%config InteractiveShell.ast_node_interactivity = 'none'\n%xmode Plain")
        self.run(f"import json, sys; sys.path.insert(0, {str(REPOSITORY)!r})")
        self.run("from tests.agents.rigs import *")

    def reset(self):
        self.site.policy("")
        self.model.script()
        self.run("ran.clear()")

    def run(self, code):
        cell = self.kernel.run(code, stdin=False)
        assert cell.status == "ok", "\n".join(cell.error["traceback"])
        return cell

    def error(self, code):
        cell = self.kernel.run(code, stdin=False)
        assert cell.error, cell.text
        return f"{cell.error['ename']}: {cell.error['evalue']}"

    def value(self, expression):
        return json.loads(self.run(f"print(json.dumps({expression}))").printed)

    def send(self, code):
        self.cell = self.kernel.send(code)
        return self.cell

    def interrupt(self):
        self.server.request("POST", f"api/kernels/{self.kernel.id}/interrupt")

    def start(self, code, cards=1):
        """Run a cell until it shows cards, and return it with their confirmations."""
        cell = self.send(code)
        cell.until(
            lambda: sum("Waiting: " in o.get("text/plain", "") for o in cell.outputs) >= cards
        )
        return cell, *sorted(self.server.waiting(cards), key=lambda c: str(c["arguments"]))

    def answer(self, cell, asked, verb="approve", **body):
        assert self.server.answer(asked, verb, **body).status == 200
        assert cell.finish().status == "ok", "\n".join(cell.error["traceback"])

    @property
    def told(self):
        """What the model was last told of its calls. smolagents puts that in a user's message."""
        last = self.model.requests[-1]
        return str(list(last.results.values()) or last.body["messages"][-1]["content"])

    @property
    def offered(self):
        """A CodeAgent reads of its tools in its prompt."""
        first = self.model.requests[0]
        if not writes_code(first):
            return first.tools
        return re.findall(
            r"def (\w+)\(", str(first.body["messages"][0]).partition("these tools")[2]
        )

    def log(self, count):
        """The latest calls, oldest first, without those that run a CodeAgent's code."""
        return self.value(f"log({count})")


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("agents"))) as site, closing(Bilingual()) as model:
        site.variables |= QUIET | {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "scripted"}
        site.variables |= {"ANTHROPIC_BASE_URL": model.root, "ANTHROPIC_API_KEY": "scripted"}
        site.variables["REPORTS_TOKEN"] = "a-secret-of-some-length"
        with closing(Server(site)) as server:
            lab = Lab(site, server, model)
            with closing(lab.kernel):
                yield lab


@pytest.fixture
def lab(shared_lab):
    shared_lab.reset()
    yield shared_lab
    # A test that failed may have left its cell waiting.
    if (cell := shared_lab.cell) and not hasattr(cell, "status"):
        shared_lab.interrupt()
        cell.finish()
