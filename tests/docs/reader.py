"""A reader who takes a page's examples in turn, and pastes each where it belongs."""

import ast
import re
import shutil
import time
from collections import deque
from itertools import chain, repeat

from tests.docs.pages import blocks
from tests.support.site import REPOSITORY

# LangGraph would ask a web service to draw a graph that is a cell's last value.
SETUP = """
%config InteractiveShell.ast_node_interactivity = 'none'
%xmode Plain
"""


def expect(output, shown):
    """It must have the lines that a page shows, in which `...` stands for anything."""
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    found = re.search(rf"^{pattern}$", output, re.DOTALL | re.MULTILINE)
    assert found, f"The page shows:\n{shown}\nIt gives:\n{output}"


class Reader:
    def __init__(self, site, server, kernel, model):
        self.site, self.server, self.kernel, self.model = site, server, kernel, model
        self.operator = site.folder / "operator/nbgate.toml"
        self.run(SETUP)

    def open(self, page):
        """With no variable, no policy and no file but the data."""
        self.left = deque(blocks(page))
        self.swaps = {
            "http://127.0.0.1:11434/v1": self.model.url,
            "http://127.0.0.1:8888/": self.server.url,
            "/data/shared": str(self.site.folder / "shared"),
        }
        for path in self.site.workspace.iterdir():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        shutil.copytree(REPOSITORY / "notebooks/data", self.site.workspace / "data")
        self.operator.write_text("")
        self.site.policy("")
        self.model.script()
        self.run("_names = %who_ls\nfor _name in _names: del globals()[_name]")
        self._has_magics = False

    def take(self, language, *, connects=True):
        """The next block, with the test's own servers and folders in place of the page's."""
        assert self.left, "the page has no more blocks"
        block = self.left.popleft()
        assert block.language == language, f"{block.place} is not {language}"
        text = block.text
        for theirs, ours in self.swaps.items():
            text = text.replace(theirs, ours)
        for address in re.findall(r"https?://[^/\s\"']+", text) if connects else ():
            assert any(ours.startswith(address) for ours in self.swaps.values()), block.place
        self._has_magics |= "%load_ext nbgate" in text
        is_magic = language == "python" and re.search(r"%(tool|agent)\b", text)
        assert self._has_magics or not is_magic, f"{block.place} comes before %load_ext"
        return text

    def cell(self, *answers):
        """Run the next block in the kernel. It must raise just one card for each answer."""
        self._code = self.take("python")
        return self.again(*answers)

    def run(self, code, *answers):
        self.cards, verbs = [], chain(answers, repeat("reject"))
        cell = self.kernel.send(code)
        while card := self._next_card(cell):
            self.cards.append(card)
            verb, body = answer if isinstance(answer := next(verbs), tuple) else (answer, {})
            assert self.server.answer(card, verb, **body).status == 200
        cell.finish()
        assert len(self.cards) == len(answers), (
            [card["summary"] for card in self.cards],
            cell.text,
        )
        assert cell.status == "ok", "\n".join(cell.error["traceback"])
        return cell

    def _next_card(self, cell):
        while True:
            pause = time.monotonic() + 0.2
            cell.until(lambda pause=pause: cell.done or time.monotonic() > pause)
            if cell.done:
                return None
            for card in self.server.api("GET", "safety/confirmations").json:
                if not card["review"]:
                    return card

    def again(self, *answers):
        return self.run(self._code, *answers)

    def value(self, expression):
        cell = self.kernel.run(f"print(repr({expression}))")
        assert cell.status == "ok", cell.error
        return ast.literal_eval(cell.printed)

    def call(self, tool, *answers, **arguments):
        """A call of the test's own, to see what the page's settings do. Gives its result."""
        code = f"_r = __import__('nbgate').invoke({tool!r}, {arguments!r})"
        self.run(code, *answers)
        return self.value("{f: str(getattr(_r, f)) for f in ('status', 'decider', 'text')}")

    def outcome(self, call):
        """What policy would do, with nothing run."""
        shown = self.run(f"%load_ext nbgate\n%tool explain {call}")
        return re.search(r"Outcome: (\w+)", shown.text)[1]

    def policy(self, *, trusted=True, connects=True, adds=False):
        """Save the next block as the workspace's nbgate.toml, or add it to that."""
        before = self.site.read("nbgate.toml") if adds else ""
        self.site.write("nbgate.toml", before + self.take("toml", connects=connects))
        if trusted:
            self.trust()

    def trust(self):
        assert "is trusted" in self.run("%load_ext nbgate\n%tool trust --yes").text

    def shows(self, output):
        expect(output, self.take("text", connects=False))

    def shell(self, command):
        process = self.site.spawn("bash", "-ec", command)
        stdout, stderr = process.communicate(timeout=150)
        assert process.returncode == 0, stdout + stderr
        return stdout

    def terminal(self):
        """Type each command of the next block, and expect the output that follows it."""
        for typed in re.split(r"^\$ ", self.take("console"), flags=re.MULTILINE)[1:]:
            command, shown = re.split(r"(?<!\\)\n", typed, maxsplit=1)
            assert shown, f"no output is shown for {command}"
            expect(self.shell(command), shown)

    def rows(self, name):
        return self.site.read(name).count("\n") - 1

    def told(self):
        """What the model has been told of its calls, in order."""
        return list(self.model.requests[-1].results.values())

    def latest(self):
        """The result of the latest call, from the journal."""
        (call,) = self.server.api("GET", "tools/calls?limit=1").json["calls"]
        return self.server.result(call["call_id"])
