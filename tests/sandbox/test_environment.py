import os

import pytest

TEST = """\
from hypothesis import given, strategies


@given(strategies.booleans())
def test_it(flag):
    assert flag
"""


@pytest.mark.slow
def test_tools_leave_their_caches_out_of_the_workspace(driver):
    driver.site.policy('mode = "unrestricted"')
    (driver.site.workspace / "test_it.py").write_text(TEST)
    before = set(os.listdir(driver.site.workspace))
    command = "python -m pytest -q | tail -1; python -m ruff check -q .; ls $XDG_CACHE_HOME"
    output = driver.start("shell", {"command": command}).result().stdout
    assert "1 failed" in output
    assert {"hypothesis", "pytest", "ruff"} <= set(output.split())
    assert set(os.listdir(driver.site.workspace)) - {"__pycache__"} == before
