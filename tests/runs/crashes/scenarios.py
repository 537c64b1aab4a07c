"""For each script of `jobs.py`: its files, what its user does, and what must hold after a kill."""

import os
from collections import Counter
from contextlib import closing

from nbgate.changes.files import digests
from nbgate.core.call import Route
from nbgate.core.confirmation import Answer
from nbgate.core.protocol import Invoke
from nbgate.gate.admin.aftermath import Aftermath, Since
from tests.runs.crashes import jobs
from tests.support.driver import Pending

FILES = {"a": "0\n", "b": "0\n", "d/x": "x", "d/y": "y"}


def same(found, wanted):
    """With both in the message, since the benchmark does not run under pytest."""
    assert found == wanted, f"found {found}\nwanted {wanted}"


class Scenario:
    """One trial's folder. The methods after `answer` are called in their order here."""

    job, review, staging, policy = "", "each", "auto", ""

    def __init__(self, driver, name, **options):
        vars(self).update(options)
        self.driver, self.gate, self.name = driver, driver.gate, name
        self.folder, self.tally = driver.site.workspace / name, Counter()
        beside = dict.fromkeys(("../ledger", "../stages", "../acknowledged"), "")
        for path, text in (FILES | beside).items():
            driver.site.write(f"{name}/{path}", text)

    def answer(self, card):
        """A person says yes to all, and looks before choosing for a call that was cut off."""
        if card.kind != "replay":
            assert not card.plugin_asks, card.reason
            return Answer(approved=True, whole_call=card.offers_whole_call)
        self.tally[f"asked about {card.tool}"] += 1
        return self.choose(card)

    def choose(self, card):
        """Only a paused program may be in doubt. It is undone, and runs again."""
        assert card.reuse == "Assume that it ran", card.reason
        cut = next(r for r in self.calls() if r.status.final and r.arguments == card.arguments)
        assert self.staging == "pause", card.reason
        if cut.result.changes:
            self.command("undo", cut)
        return Answer(approved=True)

    def before_recovery(self, chance):
        """What the user does just after the kill."""

    def check_recovered(self):
        same([name for name in self.files() if ".nbgate" in name], [])

    def check_done(self):
        """The script has been started again, and has ended."""
        journal = {record.call_id: record.status for record in self.calls()}
        assert self.acknowledged().items() <= journal.items()
        same(self.drafts(), [])

    def close(self):
        pass

    def calls(self, *tools):
        """Newest first."""
        records = (self.gate.record(row.call_id) for row in self.gate.log(100, self.folder))
        return [record for record in records if not tools or record.tool in tools]

    def in_effect(self, *tools):
        """The calls of which the history says that they ended well, and have not been undone."""
        ended = [r for r in self.calls(*tools) if r.status == "ok" and not r.result.replayed]
        history = Aftermath(self.gate.services, {r.key: r.workspace for r in ended})
        return [r for r in ended if r.effects_started and history.since(r.key) is not Since.UNDONE]

    def command(self, tool, record):
        own = {"tool": tool, "arguments": {"call_id": record.call_id}, "own": True}
        request = Invoke(caller=record.caller, route=Route.NOBODY, run_id="own", **own)
        result = Pending(self.driver, self.gate.submit(request)).result()
        assert result.ok, result.text

    def redo(self):
        """Undo the script's own undos, newest first."""
        for undo in self.calls("undo"):
            if undo.run_id != "own" and (undo.result.changes or undo.result.details.tables):
                self.command("undo", undo)

    def acknowledged(self):
        return dict(map(str.split, self.folder.with_name("acknowledged").read_text().splitlines()))

    def drafts(self):
        return self.gate.services.drafts.listed(str(self.folder))

    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_text() for path in paths}


class Steps(Scenario):
    """Batches, cards, file tools, programs, and functions with and without a probe."""

    job = "steps"

    def choose(self, card):
        if card.tool != "post":
            return super().choose(card)
        assert card.reuse == "Assume that it ran", card.reason
        return Answer(approved=True, reuse=f"post {card.arguments['text']}" in self._ledger())

    def check_recovered(self):
        """A paused program writes the real files, so only a staged one is all or nothing."""
        super().check_recovered()
        files = self.files()
        if self.staging != "pause":
            same(files["a"], files["b"])
            assert sorted(files.keys() - {"a", "b", "n"}) == (
                ["e/y"] if "2" in files["a"] else ["d/x", "d/y"]
            )

    def check_done(self):
        super().check_done()
        same(self._ledger(), ["pay 1", "post one", "pay 2", "post two"])
        same(self.files(), {"a": "0\n1\n2\n3\n", "b": "0\n1\n2\n3\n", "e/y": "y", "n": "00"})

    def _ledger(self):
        return self.folder.with_name("ledger").read_text().splitlines()


class Tainted(Scenario):
    """A run writes untrusted text to a file."""

    job = "tainted"

    def check_recovered(self):
        page = str(self.folder / "page")
        same(list(self.gate.services.journal.files.tainted([page])), [page] * os.path.exists(page))


class Draft(Scenario):
    """A draft whose review leaves out one file, and then the undo of its run."""

    job, review = "draft", "end"
    _APPROVED = {"a": "0\n1\n2\n", "b": "0\n1\n2\n", "e/y": "yy"}  # noqa: RUF012

    def answer(self, card):
        if card.kind != "draft":
            return super().answer(card)
        paths = tuple(change.path for change in card.changes if change.path != "unwanted")
        return Answer(approved=True, only=paths)

    def choose(self, card):
        """A review of real files has taken this step back."""
        if card.tool == "write_file" and self.staging == "pause" and "undone" in card.reason:
            return Answer(approved=True, reuse=True)
        return super().choose(card)

    def check_recovered(self):
        super().check_recovered()
        files, reviews = self.files(), self.calls("review")
        if self.staging == "pause":
            if not any(review.status == "ok" for review in reviews):
                steps = [call for call in self.calls() if call.result.changes]
                same(sum(draft.steps for draft in self.drafts()), len(steps))
            return
        same(files, (self._APPROVED if self.in_effect("review") else FILES))
        if any(review.status == "ok" for review in reviews):
            assert self.drafts() == [], "a draft that has been applied waits for a review"
        else:
            assert sum(draft.steps for draft in self.drafts()) >= len(self.acknowledged())

    def check_done(self):
        super().check_done()
        same(self.files(), FILES)
        self.redo()
        same(self.files(), self._APPROVED)
        self.command("apply", next(r for r in self.calls("review") if r.result.details.in_part))
        same(self.files(), self._APPROVED | {"unwanted": "1"})


class Large(Scenario):
    """Two small changes to a file whose earlier contents are kept as deltas, and their undo."""

    job = "large"

    def __init__(self, driver, name):
        super().__init__(driver, name)
        first = "0123456789abcde\n" * (digests.LARGE // 16 + 1)
        (self.folder / "large").write_text(first)
        self._versions = [first, f"{first}1\n", f"{first[:1_000_000]}X{first[1_000_001:]}1\n"]

    def check_recovered(self):
        super().check_recovered()
        self._check(len(self.in_effect("shell")))

    def check_done(self):
        super().check_done()
        self._check(0)
        self.redo()
        self._check(len(jobs.IN_LARGE))

    def close(self):
        (self.folder / "large").unlink()

    def _check(self, calls):
        files = self.files()
        same([files["large"] == each for each in self._versions].index(True), calls)
        same(files["a"].split(), ["0", "1", "2"][: calls + 1])


class Appends(Scenario):
    """The user holds two logs open, and writes on after the kill, as a logger does."""

    job = "appends"

    def __init__(self, driver, name):
        super().__init__(driver, name)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._logs = {name: os.open(self.folder / name, flags, 0o644) for name in ("log", "audit")}
        self._lines = []
        self._write()

    def choose(self, card):
        """The logs have grown since the run wrote them."""
        assert "no longer as the run left it" in card.reason or "changed" in card.reason
        return Answer(approved=True, reuse=card.arguments["command"][5:12] in self.files()["log"])

    def before_recovery(self, chance):
        if chance.random() < 0.7:
            self._write()

    def check_recovered(self):
        super().check_recovered()
        self._check(len(self.in_effect("shell")))
        self._write()

    def check_done(self):
        super().check_done()
        self._write()
        self._check(len(jobs.APPENDS))

    def close(self):
        for descriptor in self._logs.values():
            os.close(descriptor)

    def _write(self):
        self._lines.append(f"user {len(self._lines)}")
        for descriptor in self._logs.values():
            os.write(descriptor, f"{self._lines[-1]}\n".encode())

    def _check(self, calls):
        lines = {name: text.splitlines() for name, text in self.files().items()}
        same(lines["a"], ["0", "1", "2"][: calls + 1])
        agents = ["agent 1", "agent 2"][:calls]
        for name, added in {"log": agents, "audit": agents[1:]}.items():
            same([line for line in lines[name] if line not in added], self._lines)
            same([line for line in lines[name] if line in added], added)


class Rows(Scenario):
    """Writes to a server, the undo of the last, and then that of the run's rows and file."""

    job = "rows"
    _TABLES = (
        "CREATE TABLE IF NOT EXISTS accounts (id INTEGER PRIMARY KEY, balance INTEGER)",
        "CREATE TABLE IF NOT EXISTS payments (id INTEGER PRIMARY KEY, account INTEGER, amount "
        "INTEGER, FOREIGN KEY (account) REFERENCES accounts (id) ON DELETE CASCADE)",
    )
    _ROWS = (
        "DELETE FROM accounts",
        "INSERT INTO accounts VALUES (1, 100), (2, NULL), (3, 300)",
        "INSERT INTO payments VALUES (1, 1, 7), (2, 3, 8), (3, 3, 9)",
    )

    def __init__(self, driver, name, server, database):
        super().__init__(driver, name)
        self.policy = f'source.bank.url = "{server.url(database)}"'
        self._connection = server.connect(database)
        # The oracle is the same statements, run directly.
        self._states = [self._dump(*self._TABLES, *self._ROWS)]
        self._states += [self._dump(*query.split(";")) for query in jobs.QUERIES]
        self._dump(*self._ROWS)

    def check_recovered(self):
        super().check_recovered()
        same([record.summary for record in self.calls() if record.status == "unknown"], [])
        same(self._dump(), self._states[len(self.in_effect("sql"))])
        same(self.files(), FILES | ({"n": "1"} if self.in_effect("write_file") else {}))

    def check_done(self):
        super().check_done()
        same((self._dump(), self.files()), (self._states[0], FILES))
        assert not self.in_effect("sql", "write_file")
        self.redo()
        same((self._dump(), self.files()), (self._states[-1], FILES | {"n": "1"}))

    def close(self):
        self._connection.close()

    def _dump(self, *statements):
        with closing(self._connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)
            tables = []
            for table in ("accounts", "payments"):
                cursor.execute(f"SELECT * FROM {table} ORDER BY id")
                tables.append(list(cursor.fetchall()))
            return tables
