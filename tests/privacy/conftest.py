from itertools import count

import pytest

_numbers = count()


class Project:
    """A workspace of its own, on a gate that a module's tests share."""

    def __init__(self, driver):
        self.driver, self.site, self.gate = driver, driver.site, driver.gate
        name = f"w{next(_numbers)}"
        self.root = self.site.workspace / name
        self.root.mkdir()
        self.caller = driver.caller(id=f"kernel-{name}", folder=name)
        self.site.policy('mode = "auto"')

    def write(self, name, text):
        return self.site.write(self.root / name, text)

    def read(self, name):
        return self.site.read(self.root / name)

    def start(self, tool, **arguments):
        return self.driver.start(tool, arguments, caller=self.caller)

    def call(self, tool, **arguments):
        """With nobody there."""
        return self.driver.call(tool, arguments, caller=self.caller)

    def shell(self, command, **arguments):
        return self.call("shell", command=command, **arguments)

    def stored(self):
        """All of the store but the copies for undo, which have to be exact."""
        contents = self.site.stored().items()
        return b"".join(data for path, data in contents if "changes" not in path.parts)


@pytest.fixture
def project(shared_driver):
    made = Project(shared_driver)
    yield made
    shared_driver.gate.detach(made.caller.id)
