"""A real server, its kernels, and a person who answers their cards over HTTP."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.server import Server
from tests.support.site import REPOSITORY, Site

_POLICY = """
    mode = "auto"
    changes.method = "{method}"
    rule = [
      {{decision = "deny", writes = "*/denied/**"}},
      {{decision = "ask", writes = "*/approved/**"}},
      {{decision = "ask", writes = "*/rejected/**"}},
    ]
"""
_ANSWER_SECONDS = 0.05


class Receipt(NamedTuple):
    """What a caller was told of a call."""

    kind: str
    mark: str
    call_id: str
    status: str
    text: str


class Rig:
    def __init__(self, site: Site, method: str = "auto") -> None:
        self.site, self.temporary = site, site.folder / "tmp"
        self.temporary.mkdir()
        site.variables["TMPDIR"] = str(self.temporary)
        site.policy(_POLICY.format(method=method))
        self.server = Server(site)
        self.members: list[Member] = []

    def join(self, workspace: str) -> "Member":
        self.members.append(Member(self, f"k{len(self.members)}", workspace))
        return self.members[-1]

    @contextmanager
    def answering(self) -> Iterator[None]:
        def answer() -> None:
            while not done.wait(_ANSWER_SECONDS):
                for card in self.server.request("GET", "nbgate/api/safety/confirmations").json:
                    verb = "approve" if "/approved/" in card["arguments"]["path"] else "reject"
                    path = f"nbgate/api/safety/confirmations/{card['confirmation_id']}/{verb}"
                    self.server.request("POST", path, {})

        done, thread = threading.Event(), threading.Thread(target=answer)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def close(self) -> None:
        for member in self.members:
            member.kernel.close()
        self.server.close()


class Member:
    """A kernel of the server's, with a folder of its own in a workspace that it may share."""

    def __init__(self, rig: Rig, name: str, workspace: str) -> None:
        self._server, self.name = rig.server, name
        self.workspace = rig.site.workspace / workspace
        self.workspace.mkdir(exist_ok=True)
        self.folder = self.workspace / name
        self._receipts = rig.site.folder / f"{name}.jsonl"
        self.kernel = rig.server.kernel(folder=workspace)
        agent = Path(REPOSITORY, "benchmarks/load/agent.py")
        self.pid = int(
            self.run(f"""
                import nbgate, os, runpy
                agent = runpy.run_path({str(agent)!r})
                agent["prepare"]({name!r})
                print(os.getpid())
            """)
        )

    def run(self, code: str) -> str:
        """For as long as it takes. Returns what it printed."""
        return self._finish(self.kernel.send(code))

    def begin(self, calls: int, start: int = 0) -> None:
        self._cell = self.kernel.send(
            f"agent['work']({self.name!r}, {calls}, {start}, {str(self._receipts)!r})"
        )

    def wait(self) -> None:
        self._finish(self._cell)

    def receipts(self) -> list[Receipt]:
        return [Receipt(*json.loads(line)) for line in self._receipts.read_text().splitlines()]

    def leave(self) -> None:
        self.kernel.close()
        self._server.request("DELETE", f"api/kernels/{self.kernel.id}")

    def _finish(self, cell) -> str:
        while not self.kernel.client.shell_channel.msg_ready():
            assert Path(f"/proc/{getattr(self, 'pid', 'self')}").exists(), "the kernel has died"
            time.sleep(0.02)
        assert cell.finish().status == "ok", cell.error
        return cell.printed
