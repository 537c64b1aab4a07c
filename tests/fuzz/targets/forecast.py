"""The rows that are forecast for a write are those that the server then changes."""

from contextlib import closing, contextmanager

import psycopg
import pymysql
from sqlalchemy import make_url

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ToolError
from nbgate.tools.sql.job import SqlJob, SqlReport
from nbgate.tools.sql.language.statements import statements
from nbgate.tools.sql.rows.forecast.whole_call import forecast
from nbgate.tools.sql.rows.transaction import database_of
from nbgate.tools.sql.session import ServerSession
from nbgate.tools.sql.source import ServerSource
from tests.support.mariadb import MariaDb
from tests.support.postgres import Postgres
from tests.tools.sql.test_random_writes import KEY_WIDTHS, Writes, real_counts

SEEDS = [
    "DELETE FROM a WHERE id = 2",
    "DELETE FROM b WHERE n IN (SELECT n FROM a WHERE u > 4) AND s IS NOT NULL",
    "UPDATE a SET n = n + 1, s = 'x', m = m / 3 WHERE id < 4",
    "UPDATE b SET id = id + 100 WHERE id % 3 = 1",
    "INSERT INTO a (id, n) SELECT id + 50, n FROM a WHERE n > 1",
    "INSERT INTO a (id, n) VALUES (1, 2), (30, 3) ON CONFLICT (id) DO UPDATE SET n = excluded.n",
    "INSERT INTO a (id, n) VALUES (1, 2), (30, 3) ON DUPLICATE KEY UPDATE n = n + VALUES(n)",
    "UPDATE b SET n = a.n FROM a WHERE a.id = b.a",
    "UPDATE b JOIN a ON a.id = b.a SET b.n = a.n",
    "DELETE FROM d ORDER BY id LIMIT 2",
]
WORDS = [
    *(" ", "0", "1", "-", ".5", "'", '"', "`", "NOT ", " NULL ", "DEFAULT", " IGNORE ", " ONLY "),
    *(" OR n = 2", " AND id > 3", ", n = 0", ", u = id", " AS t ", " LIMIT 1", " RETURNING *"),
    *(" DISTINCT ", " || 'x'", " / 2", " DIV 2", "::int", " -- ", "/**/", " LEFT ", " LIKE 'X'"),
]


@contextmanager
def target(folder):
    with closing(Postgres()) as postgres, closing(MariaDb()) as mariadb:
        both = [_Database(postgres, "postgres"), _Database(mariadb, "mariadb")]
        yield lambda data: any([each.check(data.decode(errors="replace")) for each in both])  # noqa: C419
        for each in both:
            each.connection.close()


class _Database:
    def __init__(self, server, kind):
        name = server.new_database()
        self.connection, self._source = server.connect(name), ServerSource("s", _url(server, name))
        self._cursor = self.connection.cursor()
        for statement in Writes(0, kind).schema():
            self._cursor.execute(statement)
        self._before = self._dump()

    def check(self, query):
        """Whether it is one plain write, which the server takes and whose rows are forecast."""
        try:
            found = statements(query, self._source.dialect) if "\0" not in query else []
        except ToolError:
            return False
        if len(found) != 1 or found[0].reads or found[0].may_commit:
            return False
        self._cursor.execute("BEGIN")
        try:
            self._cursor.execute(found[0].text)
            after = self._dump()
        except (psycopg.Error, pymysql.Error):
            return False
        finally:
            self._cursor.execute("ROLLBACK")
        effect = self._forecast(found)
        if effect.unknown:
            return False
        counts = {
            (label, kind): len(rows)
            for label, change in effect.changes.items()
            for kind, rows in zip(
                ("removed", "edited", "added"),
                (change.removed, change.old, change.added),
                strict=True,
            )
            if len(rows)
        }
        assert counts == real_counts(self._before, after), (self._source.dialect, query)
        return True

    def _forecast(self, found):
        made = []

        def work(session):
            made.append(forecast(database_of(session), found, {}, session.explain))
            return SqlReport()

        report = ServerSession(self._source, SqlJob((), 60, 0, 0)).watch(work, Cancellation())
        assert report.error is None, report.error
        return made[0].effect

    def _dump(self):
        tables = {}
        for name in KEY_WIDTHS:
            self._cursor.execute(f"SELECT * FROM {name}")
            tables[name] = self._cursor.fetchall()
        return tables


def _url(server, name):
    return make_url(server.url(name).replace("mariadb:", "mariadb+pymysql:", 1))
