"""A throwaway PostgreSQL cluster on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg

from nbgate.journal.postgres.team import Team
from nbgate.journal.url import backend_for
from tests.support.site import eventually

USER = "analyst"
PASSWORD = "correct-horse-battery"


def programs():
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    found = shutil.which("initdb") or next(iter(packaged), None)
    assert found, "these tests need PostgreSQL's initdb: install Debian's postgresql"
    return Path(found).resolve().parent


def sql(url, statement, *values):
    """Run it as the role in `url`, as whoever holds that can. Gives its rows or their count."""
    with psycopg.connect(url, autocommit=True, options="-c search_path=nbgate") as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else cursor.rowcount


class TeamStore(Team):
    def __init__(self, owner):
        super().__init__(backend_for(owner, Path()))
        self.owner = owner


class Postgres:
    """Its one user is a superuser, so that only nbgate stands in a statement's way."""

    def __init__(self):
        folder = programs()
        # Not under pytest's folder, which another user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="nbgate-postgres-"))
        self._numbers = count()
        options = {"cwd": self.folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        secret, data = self.folder / "password", self.folder / "data"
        secret.write_text(PASSWORD)
        secret.chmod(0o644)
        flags = ["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256"]
        initdb = [folder / "initdb", *flags, f"--username={USER}", f"--pwfile={secret}", data]
        made = subprocess.run(initdb, capture_output=True, text=True, **options)
        assert made.returncode == 0, made.stderr
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._serve = [folder / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-k", ""]
        self._options = options
        self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            argv = [*self._serve, "-p", str(self.port)]
            self._process = subprocess.Popen(argv, stderr=log, **self._options)
        eventually(self._answers)

    @contextmanager
    def stopped(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(60)
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def hanging(self):
        """Its port and connections stay open, and nothing answers."""
        main = psutil.Process(self._process.pid)
        main.suspend()
        processes = [main, *main.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_team(self):
        """A database whose owner is no superuser, as with a managed service."""
        name = f"Team-{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE ROLE \"{name}\" LOGIN CREATEROLE PASSWORD '{PASSWORD}'")
            connection.execute(f'CREATE DATABASE "{name}" OWNER "{name}"')
        return TeamStore(f"postgresql://{name}:{PASSWORD}@127.0.0.1:{self.port}/{name}")

    def url(self, database="postgres", driver="", password=PASSWORD):
        scheme = f"postgresql+{driver}" if driver else "postgresql"
        return f"{scheme}://{USER}:{password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), autocommit=True)

    def new_database(self):
        name = f"case{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name

    def close(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(60)
        shutil.rmtree(self.folder)

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True
