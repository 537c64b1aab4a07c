import textwrap

import pytest


class Python:
    """Calls `python` through a real gate, and approves whatever is asked before a call runs."""

    def __init__(self, driver, backend):
        self.driver, self.backend = driver, backend
        self.policy()

    def policy(self, text="", mode="unrestricted", sandbox=""):
        settings = f'mode = "{mode}"\n[sandbox]\nbackend = "{self.backend}"\n{sandbox}\n'
        self.driver.site.policy(settings + textwrap.dedent(text))

    def start(self, code, arguments=None, **fields):
        arguments = {"code": textwrap.dedent(code), **(arguments or {})}
        return self.driver.start("python", arguments, **fields)

    def __call__(self, code, arguments=None, **fields):
        return self.start(code, arguments, **fields).result()

    def approved(self, code, arguments=None, **fields):
        """The warnings on the card that are about Python, and the result."""
        call = self.start(code, arguments, **fields).approve()
        return " ".join(w for w in call.confirmation.warnings if "Python" in w), call.result()


@pytest.fixture
def python(driver):
    return Python(driver, "auto")


@pytest.fixture(params=["bubblewrap", "landlock"])
def on_each(driver, request):
    return Python(driver, request.param)
