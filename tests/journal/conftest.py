"""Each test of a store runs on SQLite, on one user's PostgreSQL and on a team's."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from nbgate.journal import Journal
from tests.support.postgres import sql


class Store:
    def __init__(self, folder, url="", owner=""):
        self.folder, self.url, self._owner = folder, url, owner or url
        self.opened = ExitStack()
        folder.mkdir()

    def open(self, folder=None):
        return self.opened.enter_context(closing(Journal(folder or self.folder, self.url)))

    def alter(self, script):
        """From outside, with every right."""
        if self.url:
            return sql(self._owner, script)
        with closing(sqlite3.connect(self.folder / "journal.db")) as db:
            return db.executescript(script)


@pytest.fixture(scope="session")
def plain_url(cluster):
    return cluster.url(cluster.new_database())


@pytest.fixture(scope="session")
def reused_team(cluster):
    return cluster.new_team()


@pytest.fixture(params=["sqlite", "postgresql", "team"])
def store(request, tmp_path):
    url = owner = ""
    if request.param == "postgresql":
        url = owner = request.getfixturevalue("plain_url")
    elif request.param == "team":
        team = request.getfixturevalue("reused_team")
        url, owner = team.add("ada"), team.owner
    made = Store(tmp_path / "store", url, owner)
    with made.opened:
        yield made
    if owner:
        sql(owner, "DROP SCHEMA IF EXISTS nbgate CASCADE")


@pytest.fixture
def journal(store):
    return store.open()
