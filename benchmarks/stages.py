"""Where the time of a quick call goes, by one clock in the kernel and in the server."""

import json
import statistics
from collections import Counter
from itertools import pairwise

from benchmarks.harness.rig import rig
from benchmarks.harness.stopwatch import SENDING, STAGES
from benchmarks.reads import CALLS, READ, ROUNDS, write_notes
from tests.support.site import REPOSITORY, Site

THERE, BACK = "From the caller to the call's thread", "Back to the caller, and shown in its cell"
PYTHON = "call('python', {'code': f'x = {n}'})"
WORK = {"`read_file`": READ, "`python`, staged": PYTHON}
CONFIG = """
import sys
sys.path.append({repository!r})
from benchmarks.harness import stopwatch
stopwatch.install({file!r})
"""

Span = tuple[str, float, float]


def split(start: float, end: float, spans: list[Span]) -> Counter[str]:
    """Each moment goes to the stage that began last."""
    ours = [(stage, begun, min(ended, end)) for stage, begun, ended in spans if start < begun < end]
    sent = next((begun for stage, begun, _ in ours if stage == SENDING), end)
    ours = [(THERE, start, end), *(s for s in ours if s[0] != SENDING), (BACK, sent, end)]
    shares = Counter[str]()
    for first, last in pairwise(sorted({moment for _, *both in ours for moment in both})):
        stage, _, _ = max((s for s in ours if s[1] <= first < s[2]), key=lambda s: s[1])
        shares[stage] += (last - first) * 1000
    return shares


def measure(work: str) -> list[Counter[str]]:
    def prepare(site: Site) -> None:
        write_notes(site)
        config = CONFIG.format(repository=str(REPOSITORY), file=str(site.folder / "spans.json"))
        (site.config / "jupyter_server_config.py").write_text(config)

    timed = f"(time.monotonic(), {work}, time.monotonic())[::2]"
    with rig(prepare=prepare) as ours:
        cell = f"print(json.dumps([{timed} for n in itertools.islice(numbers, {CALLS})]))"
        _warm_up, *cells = [json.loads(ours.run(cell)) for _ in range(ROUNDS + 1)]
        ours.server.stop()
        spans = json.loads((ours.site.folder / "spans.json").read_text())
    return [split(start, end, spans) for calls in cells for start, end in calls]


def main() -> None:
    measured = [measure(work) for work in WORK.values()]
    print(f"| Stage | {' | '.join(f'{name}, ms' for name in WORK)} |\n|---|--:|--:|")
    for stage in (THERE, *STAGES, BACK):
        medians = (statistics.median(call[stage] for call in calls) for calls in measured)
        print(f"| {stage} | {' | '.join(f'{median:.2f}' for median in medians)} |")
    totals = (statistics.median(call.total() for call in calls) for calls in measured)
    print(f"| The whole call | {' | '.join(f'{total:.2f}' for total in totals)} |")


if __name__ == "__main__":
    main()
