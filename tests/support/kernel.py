"""A real IPython kernel, and the part of a front end that keeps a cell's outputs."""

import queue
import socket
import textwrap
import time

from jupyter_client import BlockingKernelClient, KernelManager

from tests.support.site import eventually


class Kernel:
    def __init__(self, client, manager=None, id=None):
        self.client, self.manager, self.id = client, manager, id
        client.start_channels()
        client.wait_for_ready(120)

    @classmethod
    def start(cls, site, folder=None):
        """With no server, as under VS Code or papermill."""
        manager = KernelManager(transport="ipc", connection_file=str(site.folder / "kernel.json"))
        manager.start_kernel(cwd=folder or site.workspace, env=site.env)
        return cls(manager.blocking_client(), manager)

    @classmethod
    def attach(cls, connection_file, id):
        client = BlockingKernelClient()
        client.load_connection_file(str(connection_file))

        def listens():
            with socket.socket() as probe:
                return not probe.connect_ex((client.ip, client.hb_port))

        # Or a kernel that is slow to start is taken for dead.
        eventually(listens)
        return cls(client, id=id)

    def send(self, code, stdin=True, **metadata):
        content = {"code": textwrap.dedent(code).strip(), "silent": False, "allow_stdin": stdin}
        content |= {"store_history": True, "stop_on_error": False}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return Execution(self.client, message["header"]["msg_id"])

    def run(self, code, answers=(), **options):
        return self.send(code, **options).finish(answers)

    def complete(self, code):
        reply = self.client.complete(code, reply=True, timeout=60)["content"]
        return [code[: reply["cursor_start"]] + match for match in reply["matches"]]

    def close(self):
        self.client.stop_channels()
        if self.manager:
            self.manager.shutdown_kernel(now=True)


class Execution:
    def __init__(self, client, name):
        self._client, self._name = client, name
        self._displays = {}
        self.outputs, self.history, self.prompts = [], [], []
        self.error = None
        self.done = False

    @property
    def text(self):
        return "\n".join(output.get("text/plain", "") for output in self.outputs)

    @property
    def html(self):
        return "\n".join(output.get("text/html", "") for output in self.outputs)

    @property
    def printed(self):
        return "".join(output["text/plain"] for output in self.outputs if "stream" in output)

    def until(self, condition, answers=()):
        answers, deadline = list(answers), time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline and not self.done, (self.text, self.error)  # noqa: PT018
            if self._client.stdin_channel.msg_ready():
                self.prompts.append(self._client.get_stdin_msg()["content"]["prompt"])
                assert answers, f"no answer left for {self.prompts[-1]}"
                self._client.input(answers.pop(0))
            try:
                self._take(self._client.get_iopub_msg(timeout=0.02))
            except queue.Empty:
                continue
        return self

    def finish(self, answers=()):
        self.until(lambda: self.done, answers)
        while (reply := self._client.get_shell_msg(timeout=60))["msg_type"] != "execute_reply":
            continue
        self.status = reply["content"]["status"]
        return self

    def _take(self, message):
        if message["parent_header"].get("msg_id") != self._name:
            return
        kind, content = message["msg_type"], message["content"]
        name = content.get("transient", {}).get("display_id")
        if kind == "status":
            self.done = content["execution_state"] == "idle"
        elif kind == "error":
            self.error = content
        elif kind == "stream":
            self.outputs.append({"text/plain": content["text"], "stream": content["name"]})
        elif kind == "update_display_data" and name in self._displays:
            self.outputs[self._displays[name]] = content["data"]
        elif kind in ("display_data", "execute_result"):
            self._displays[name] = len(self.outputs)
            self.outputs.append(content["data"])
        if "data" in content and kind.endswith("display_data"):
            self.history.append(content["data"])
