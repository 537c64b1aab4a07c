"""Let contestants take turns, and print their medians as rows of one table."""

import os
import statistics
import time
from collections.abc import Callable, Mapping

Turn = Callable[[], list[float]]
"""Does its work once or several times, and returns the seconds that each took."""


def once(work: Callable[[], object]) -> Turn:
    def turn() -> list[float]:
        start = time.perf_counter()
        work()
        return [time.perf_counter() - start]

    return turn


def race(contestants: Mapping[str, Turn], rounds: int) -> dict[str, float]:
    """The median of each, in ms. A first round warms them up, and the order rotates."""
    names = list(contestants)
    times: dict[str, list[float]] = {name: [] for name in names}
    for number in range(rounds + 1):
        first = number % len(names)
        for name in (*names[first:], *names[:first]):
            taken = contestants[name]()
            times[name] += taken if number else []
    return {name: statistics.median(taken) * 1000 for name, taken in times.items()}


class Table:
    def __init__(self) -> None:
        self.missed = False
        print(f"Load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n")
        print("| Work | nbgate, ms | Beside | ms | Ratio | Target |\n|---|--:|---|--:|--:|---|")

    def row(
        self, work: str, ours: float, rival: str, theirs: float, target: float | None = None
    ) -> None:
        ratio, verdict = ours / theirs, ""
        if target is not None:
            self.missed |= ratio > target
            verdict = f"{target:g}, {'missed' if ratio > target else 'met'}"
        cells = (work, _ms(ours), rival, _ms(theirs), f"{ratio:.2f}", verdict)
        print(f"| {' | '.join(cells)} |", flush=True)

    def alone(self, work: str, ours: float) -> None:
        print(f"| {work} | {_ms(ours)} | | | | |", flush=True)


def _ms(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
