"""What a person waits for in JupyterLab, timed in Chromium.

Output: `seq` prints 100,000 lines, from the start of the cell until the page is idle.
Cards: a write in `ask` mode, from the call in the kernel until the card has been painted, and from
the click on Approve until the cell's next line of output has been.
"""

import statistics
import sys
from contextlib import closing
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness.race import Table, Turn, race
from benchmarks.harness.rig import project
from tests.browser.conftest import start_lab
from tests.support.browser import Notebook, Tab, launch
from tests.support.server import Server

LINES, ROUNDS, CARDS = 100_000, 3, 21
CELLS = (
    "%load_ext nbgate\nimport itertools, nbgate, subprocess, time\nnumbers = itertools.count()",
    f'nbgate.invoke("shell", {{"command": f"seq {LINES} # {{next(numbers)}}"}});',
    f"%%bash\nseq {LINES}",
    """
    called = time.time()
    assert nbgate.invoke("write_file", {"path": f"{next(numbers)}.txt", "content": "new"}).ok
    print("resumed", called * 1000)
    """,
    f'print(subprocess.run(["seq", "{LINES}"], capture_output=True, text=True).stdout)',
)
HELPERS = """() => {
  const now = () => performance.timeOrigin + performance.now();
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const idle = () => new Promise((done) => requestIdleCallback(done));
  const run = (number) => {
    jupyterapp.shell.currentWidget.content.activeCellIndex = number;
    return jupyterapp.commands.execute("notebook:run-cell");
  };
  const shown = (find) => new Promise((done) => {
    const observer = new MutationObserver(() => {
      const found = find();
      if (found) observer.disconnect(), painted().then(() => done(found));
    });
    observer.observe(document.body, { childList: true, subtree: true, attributes: true });
  });
  window.clearCells = async () => {
    await jupyterapp.commands.execute("notebook:clear-all-cell-outputs");
    await new Promise((done) => setTimeout(done, 1200));
  };
  window.timeCell = async (number) => {
    const start = now();
    await run(number);
    await painted();
    await idle();
    return (now() - start) / 1000;
  };
  window.timeCard = async (number) => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const approve = (button) => button.textContent == "Approve" && !button.disabled;
    const ran = run(number);
    const button = await shown(() => all(".nbgate-card button").find(approve));
    const visible = now();
    await new Promise((done) => setTimeout(done, 700));
    const clicked = now();
    button.click();
    const said = (pre) => pre.textContent.match(/^resumed (\\S+)/)?.[1];
    const called = await shown(() => all(".jp-OutputArea pre").map(said).find(Boolean));
    const resumed = now();
    await ran;
    return [visible - called, resumed - clicked];
  };
}"""


def printing(notebook: Notebook, number: int) -> Turn:
    def turn() -> list[float]:
        notebook.page.evaluate("clearCells()")
        took = notebook.page.evaluate(f"timeCell({number})")
        text = notebook.output(number).text_content()
        # The server may drop some of a rival's output, which only makes the rival quicker.
        assert f"{LINES - 1}\n{LINES}" in text or (number != 1 and "IOPub" in text), text[-500:]
        return [took]

    return turn


def check_artifact(lab: Server) -> None:
    (row,) = lab.api("GET", "tools/calls?limit=1&tool=shell").json["calls"]
    (artifact,) = lab.result(row["call_id"])["artifacts"]
    assert Path(artifact["path"]).read_text().split() == [str(n + 1) for n in range(LINES)]


def measure(page: Page, lab: Server, table: Table) -> None:
    notebook = Notebook(page, lab, CELLS)
    page.evaluate(HELPERS)
    page.evaluate("timeCell(0)")
    cells = {"ours": 1, "bash": 2, "print": 4}
    times = race({name: printing(notebook, number) for name, number in cells.items()}, ROUNDS)
    check_artifact(lab)
    table.row(f"{LINES:,} lines of output", times["ours"], "`%%bash`", times["bash"], 0.25)
    table.row("The same", times["ours"], "one `print` of it all", times["print"])
    cards = [page.evaluate("clearCells().then(() => timeCard(3))") for _ in range(CARDS)]
    table.alone("From a kernel's first call that asks to its card", cards[0][0])
    shown, resumed = map(statistics.median, zip(*cards[1:], strict=True))
    table.alone("From a later call to its card", shown)
    table.alone("From the click to the cell's next output", resumed)


def main() -> bool:
    with (
        project() as site,
        closing(start_lab(site)) as lab,
        sync_playwright() as playwright,
        closing(launch(playwright)) as chromium,
        closing(Tab(chromium)) as tab,
    ):
        measure(tab.take(), lab, table := Table())
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
