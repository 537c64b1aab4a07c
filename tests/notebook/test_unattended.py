"""Under nbclient, as under papermill, nobody is there."""

import sys

import nbformat
import pytest

from tests.support.site import WAIT, finish

RUN = """
import nbclient, nbformat
notebook = nbformat.read("work.ipynb", 4)
try: nbclient.execute(notebook)
except nbclient.exceptions.CellExecutionError: pass
nbformat.write(notebook, "work.ipynb")
"""


def start(site):
    cells = [
        "%load_ext nbgate\n%tool invoke write_file path=a content=x",
        "print(open('a').read())",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, site.workspace / "work.ipynb")
    return site.spawn(sys.executable, "-c", RUN)


def outputs(site):
    return [cell.outputs for cell in nbformat.read(site.workspace / "work.ipynb", 4).cells]


def test_a_call_that_would_ask_is_denied_and_stops_the_notebook(site):
    finish(start(site))
    first, second = outputs(site)
    assert "denied, with nobody to ask" in first[0].data["text/plain"]
    assert (first[-1].output_type, second, site.read("a")) == ("error", [], None)


@pytest.mark.slow
def test_it_can_wait_for_the_command_line_instead(site):
    site.policy(WAIT)
    running = start(site)
    site.cli("approve", site.waiting())
    finish(running)
    first, second = outputs(site)
    assert "approved by you" in first[0].data["text/plain"]
    assert second[0].text == "x\n"
