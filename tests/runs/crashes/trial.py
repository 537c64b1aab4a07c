"""Kill a script at a seeded point, start it again, and check that nothing was doubled or lost."""

import logging
import os
import signal
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from functools import partial
from random import Random
from typing import NamedTuple

from nbgate.core.confirmation import Answer
from nbgate.core.errors import GateError
from tests.runs.crashes import jobs
from tests.runs.crashes.forks import Forks
from tests.runs.crashes.scenarios import Appends, Draft, Large, Rows, Steps, Tainted
from tests.support.driver import Driver
from tests.support.server import Server
from tests.support.site import WAIT, eventually

ON_FILES = {
    "staged": Steps,
    "paused": partial(Steps, staging="pause"),
    "drafted": partial(Steps, review="end"),
    "review": Draft,
    "paused-review": partial(Draft, staging="pause"),
    "appends": Appends,
    "large": Large,
    "tainted": Tainted,
}
ON_SERVERS = ("postgres", "mariadb")
SCENARIOS = (*(name for name in ON_FILES if name != "tainted"), *ON_SERVERS)
"""Those that are long enough for seeded points."""
NO_SERVER = ("both", "script")
"""A script dies with its child gate, or alone, at an exact event."""
SERVED = ("kernel", "server")
"""A kernel dies alone, or with its Jupyter server, at a time."""

_GOLDEN = 0.5 * (5**0.5 - 1)
"""Its multiples spread evenly between 0 and 1, however many of them are taken."""


class Point(NamedTuple):
    scenario: str
    victim: str
    number: int
    """Among the points with this scenario and victim. It fixes how far into the run the kill is."""


def plan(count, scenarios=SCENARIOS):
    """A shorter plan is the start of a longer one."""
    victims = ["both"] * 20
    victims[2], victims[7], victims[12], victims[17] = "script", "kernel", "server", "script"
    numbers, points = Counter(), []
    for place in range(count):
        turn, scenario = divmod(place, len(scenarios))
        way = scenarios[scenario], victims[turn % len(victims)]
        numbers[way] += 1
        points.append(Point(*way, numbers[way]))
    return points


class Trials:
    def __init__(self, site, servers):
        """`servers` gives the database server for each name in `ON_SERVERS`."""
        self.site, self._servers = site, servers
        self.driver = Driver(site, logging.getLogger("nbgate.test"))
        self.gate, self.tally = self.driver.gate, Counter()
        self.gate.recover()
        self._forks, self._jupyter = Forks(site), None
        self._lengths, self._databases, self._number = {}, {}, 0

    def run(self, point):
        """A run goes unharmed at first, which tells how long it is."""
        way = point.scenario, point.victim in SERVED
        if way not in self._lengths:
            self._lengths[way] = self._once(point, None)
        when = point.number * _GOLDEN % 1 * self._lengths[way]
        self._once(point, when if point.victim in SERVED else int(when))

    def kill_in(self, scenario, method, call=1):
        """Kill the script and its gate as the gate enters a method, such as `module:Class.name`."""
        killed = self.tally["killed"]
        self._once(Point(scenario, "both", call), (method, call))
        assert self.tally["killed"] > killed, f"{method} was not reached"

    def check_audit(self):
        assert self.gate.services.journal.audit.verify().fault is None

    def close(self):
        self._forks.close()
        self.driver.close()
        if self._jupyter:
            self._jupyter.close()

    def _once(self, point, when):
        """Returns the run's length, in events or in seconds."""
        with closing(self._scenario(point.scenario)) as scenario:
            self.site.policy(f'{WAIT}changes.method = "{scenario.staging}"\n{scenario.policy}')
            with self._person(scenario):
                start = self._served if point.victim in SERVED else self._alone
                length = start(scenario, point.victim, when)
            if when is not None:
                self._go_on(scenario, point)
            scenario.check_done()
            self.tally += scenario.tally
        return length

    def _scenario(self, name):
        self._number += 1
        folder = f"t{self._number}/work"
        if name in ON_FILES:
            return ON_FILES[name](self.driver, folder)
        server = self._servers(name)
        if name not in self._databases:
            self._databases[name] = server.new_database()
        return Rows(self.driver, folder, server, self._databases[name])

    def _go_on(self, scenario, point):
        scenario.folder.with_name("killed").touch()
        if point.victim != "kernel":  # Its gate lives, and may still be ending the call.
            scenario.before_recovery(Random(point.number))
        eventually(lambda: all(row.status.final for row in self.gate.log(100, scenario.folder)))
        scenario.check_recovered()
        with self._person(scenario):
            self._forks.run(scenario.folder, scenario.job, scenario.review)

    def _alone(self, scenario, victim, when):
        was_killed = self._forks.run(scenario.folder, scenario.job, scenario.review, victim, when)
        self.tally["killed"] += was_killed
        return scenario.folder.with_name("events").stat().st_size

    def _served(self, scenario, victim, when):
        self._jupyter = self._jupyter or Server(self.site)
        with closing(self._jupyter.kernel(folder=scenario.name)) as kernel, self._ending(kernel):
            pid = int(kernel.run("import os; print(os.getpid())").printed)
            job = f"runpy.run_path({jobs.__file__!r})[{scenario.job!r}]({scenario.review!r})"
            cell = kernel.send(f"import runpy; {job}; open('../over', 'w').close()")
            eventually(lambda: jobs.stages_seen(scenario.folder))
            began = time.monotonic()
            if when is None:
                assert cell.finish().status == "ok", cell.error
                return time.monotonic() - began
            time.sleep(when)
            self.tally["killed"] += not scenario.folder.with_name("over").exists()
            if victim == "server":
                server, self._jupyter = self._jupyter, None
                server.process.kill()
                server.process.wait()
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return None

    @contextmanager
    def _ending(self, kernel):
        """Or the server would start it again."""
        yield
        if self._jupyter:
            self._jupyter.request("DELETE", f"api/kernels/{kernel.id}")

    @contextmanager
    def _person(self, scenario):
        over, failures = threading.Event(), []
        # Not the gate's own list, which would recover a killed call before its user has acted.
        pending = self.gate.services.journal.confirmations.pending

        def answer(card):
            try:
                return scenario.answer(card)
            except GateError:
                raise
            except Exception as failure:
                failures.append(failure)
                return Answer(approved=False, stop=True)

        def attend():
            while not over.wait(0.02):
                for card in pending():
                    with suppress(GateError):  # Its call died meanwhile.
                        self.gate.answer(card.confirmation_id, answer(card))

        thread = threading.Thread(target=attend)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            if failures:
                raise failures[0]
