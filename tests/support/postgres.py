"""A throwaway PostgreSQL cluster on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg

from tests.support.site import eventually

USER = "analyst"
PASSWORD = "correct-horse-battery"


def _programs():
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    found = shutil.which("initdb") or next(iter(packaged), None)
    assert found, "these tests need PostgreSQL's initdb: install Debian's postgresql"
    return Path(found).resolve().parent


class Postgres:
    """Its one user is a superuser, so that only nbgate stands in a statement's way."""

    def __init__(self):
        programs = _programs()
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
        initdb = [programs / "initdb", *flags, f"--username={USER}", f"--pwfile={secret}", data]
        made = subprocess.run(initdb, capture_output=True, text=True, **options)
        assert made.returncode == 0, made.stderr
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        serve = [programs / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-k", ""]
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen([*serve, "-p", str(self.port)], stderr=log, **options)
        eventually(self._answers)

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
