"""A throwaway MariaDB server on a Unix socket, in a network namespace of its own.

If `NBGATE_TEST_MYSQLD` names MySQL's `mysqld`, that is started in its place.
"""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import pymysql

from tests.support.postgres import PASSWORD, USER
from tests.support.site import eventually

MYSQLD = os.environ.get("NBGATE_TEST_MYSQLD")

_PATH = f"{os.environ['PATH']}:/usr/sbin"
_SETTINGS = (
    "--skip-networking",
    "--character-set-server=utf8mb4",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-flush-method=nosync",
)
_MARIADB_SETTINGS = ("--loose-feedback=OFF", "--innodb-log-file-size=64M", "--debug-no-sync")
_MYSQL_SETTINGS = ("--loose-mysqlx=OFF", "--skip-log-bin", "--cte-max-recursion-depth=100000")


def numbers(last):
    """A table of the numbers from 1 to `last`, in the column `seq`."""
    if not MYSQLD:
        return f"seq_1_to_{last}"
    rows = f"SELECT 1 UNION ALL SELECT seq + 1 FROM n WHERE seq < {last}"
    return f"(WITH RECURSIVE n (seq) AS ({rows}) SELECT seq FROM n) AS numbers"


def _program(name):
    found = shutil.which(name, path=_PATH)
    assert found, f"these tests need {name}: install mariadb-server-core and mariadb-client-core"
    return found


class MariaDb:
    """Its user has every right on the databases that it makes, and none on the server."""

    def __init__(self):
        # Not under pytest's folder, since a socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="nbgate-mariadb-"))
        self.socket = str(self.folder / "socket")
        self._numbers = count()
        apart = [_program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        options = {"cwd": self.folder, "env": {"PATH": _PATH, "HOME": str(self.folder)}}
        flags = ["--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        flags += ["--user=root"] if os.geteuid() == 0 else []
        flags += [*_SETTINGS, *(_MYSQL_SETTINGS if MYSQLD else _MARIADB_SETTINGS)]
        if MYSQLD:
            install = [MYSQLD, *flags, "--initialize-insecure"]
        else:
            install = [_program("mariadb-install-db"), *flags, "--force", "--skip-test-db"]
            install.append("--auth-root-authentication-method=normal")
        made = subprocess.run([*apart, *install], capture_output=True, text=True, **options)
        assert made.returncode == 0, made.stdout + made.stderr
        serve = [MYSQLD or _program("mariadbd"), *flags, f"--socket={self.socket}"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen([*apart, *serve], stderr=log, **options)
        eventually(self._answers)
        self.as_root(
            f"CREATE USER {USER}@localhost IDENTIFIED BY '{PASSWORD}'",
            f"GRANT ALL ON `case%`.* TO {USER}@localhost",
        )

    def url(self, database, password=PASSWORD):
        scheme = "mysql" if MYSQLD else "mariadb"
        return f"{scheme}://{USER}:{password}@localhost/{database}?unix_socket={self.socket}"

    def connect(self, database=None, user=USER, password=PASSWORD):
        login = {"user": user, "password": password, "database": database}
        return pymysql.connect(unix_socket=self.socket, autocommit=True, **login)

    def as_root(self, *statements):
        with self.connect(user="root", password="") as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def login_with(self, right, database):
        """The URL of a new user, who owns the database and has this right on the whole server."""
        self.as_root(
            f"CREATE USER {database}@localhost IDENTIFIED BY '{PASSWORD}'",
            f"GRANT ALL ON {database}.* TO {database}@localhost",
            f"GRANT {right} ON *.* TO {database}@localhost",
        )
        return self.url(database).replace(USER, database, 1)

    def login_to_tables(self, database, tables):
        """The URL of a new user, who may read and write just these tables."""
        user, rights = f"{database}@localhost", "SELECT, INSERT, UPDATE, DELETE"
        self.as_root(
            f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'",
            *(f"GRANT {rights} ON {database}.{table} TO {user}" for table in tables),
        )
        return self.url(database).replace(USER, database, 1)

    def new_database(self):
        name = f"case{next(self._numbers)}"
        self.as_root(f"CREATE DATABASE {name}")
        return name

    def close(self):
        self._process.kill()
        self._process.wait(60)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            self.as_root()
        except pymysql.OperationalError:
            return False
        return True
