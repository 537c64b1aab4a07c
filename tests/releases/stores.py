"""Keep what a version stored, on SQLite and in a team's PostgreSQL, and bring it back.

    python -m tests.releases.stores keep      adds this version's two archives to this folder

A store names its workspace by path, so both run with a folder of their own mounted at PLACE.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from importlib import metadata
from pathlib import Path

from tests.releases import day, second_day
from tests.support.postgres import PASSWORD, USER, Postgres, TeamStore, programs, sql
from tests.support.site import REPOSITORY, Site

PLACE = Path("/var/tmp")
FOLDER = Path(__file__).parent
TEAM = "Team-0"
VERSION = metadata.version("nbgate")


def names(version):
    return [f"{version}-{kind}.tar.xz" for kind in ("sqlite", "team")]


def in_place(folder, act, store=None, version=VERSION):
    command = ["bwrap", "--dev-bind", "/", "/", "--bind", folder, PLACE]
    command += ["--unshare-uts", "--hostname", "example"] * (act == "work")
    command += [sys.executable, "-m", "tests.releases.stores", act, version, store or ""]
    subprocess.run(command, cwd=REPOSITORY, check=True)


def install_kernel(site):
    """A store names the kernel's environment, which must not be this checkout's."""
    uv, python = Path(sys.executable).with_name("uv"), PLACE / "venv/bin/python"
    install = ["pip", "install", "--python", python, "-c", "constraints.txt"]
    install += [".[data,agents,postgres]", "ipykernel"]
    for step in (["venv", "--python", "/usr/bin/python3", PLACE / "venv"], install):
        subprocess.run([uv, "--quiet", *step], check=True)
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Python", "language": "python"}
    site.write(site.store.parent / "kernels/python3/kernel.json", json.dumps(spec))
    os.environ["JUPYTER_PATH"] = str(site.store.parent)


def keep_sqlite(folder):
    in_place(folder, "work")
    with closing(sqlite3.connect(folder / "data/nbgate/journal.db", isolation_level=None)) as store:
        store.execute("VACUUM")


def keep_team(folder):
    with closing(Postgres()) as cluster:
        team = cluster.new_team()
        in_place(folder, "work", team.add("ada"))
        sql(team.owner, "UPDATE members SET password = 'renewed'")
        dump = [programs() / "pg_dumpall", "--no-role-passwords", "--dbname", cluster.url()]
        text = subprocess.check_output(dump, text=True, env={"PGPASSWORD": PASSWORD})
    # The superuser is there already, and not every psql knows `\restrict`.
    ours = rf"(?m)^((CREATE|ALTER) ROLE {USER}\b|\\(un)?restrict ).*\n"
    (folder / "cluster.sql").write_text(re.sub(ours, "", text))


def keep(archive, fill):
    with tempfile.TemporaryDirectory() as name, tarfile.open(archive, "x:xz") as packed:
        fill(folder := Path(name))
        for part in ("config", "data/nbgate", "project", "cluster.sql"):
            for file in filter(Path.is_file, [folder / part, *(folder / part).rglob("*")]):
                own = map(os.fsencode, (REPOSITORY, Path.home()))
                assert not any(path in file.read_bytes() for path in own), file
            if (folder / part).exists():
                packed.add(folder / part, part)


def check(archive, folder):
    """A team's owner upgrades the store first, as the manual says."""
    version = archive.name.partition("-")[0]
    subprocess.run(["tar", "--no-same-owner", "-xpf", archive, "-C", folder], check=True)
    if not (folder / "cluster.sql").exists():
        return in_place(folder, "check", version=version)
    with closing(Postgres()) as cluster:
        restore = ["-qXv", "ON_ERROR_STOP=1", "-o", os.devnull, "-f", folder / "cluster.sql"]
        subprocess.run([programs() / "psql", *restore, cluster.url()], check=True)
        sql(cluster.url(), f"ALTER ROLE \"{TEAM}\" PASSWORD '{PASSWORD}'")
        team = TeamStore(cluster.url(TEAM).replace(USER, TEAM))
        team.migrate()
        return in_place(folder, "check", team.add("ada", new_password=True), version)


def main(act, version=VERSION, store=""):
    if act == "keep":
        for name, fill in zip(names(version), (keep_sqlite, keep_team), strict=True):
            keep(FOLDER / name, fill)
        return
    with closing(Site(PLACE)) as site:
        site.variables |= {"NBGATE_STORE": store} if store else {}
        if act == "work":
            install_kernel(site)
            day.work(site)
            second_day.work(site)
            return
        day.check(site, version)
        if version != "0.1.0":
            second_day.check(site)


if __name__ == "__main__":
    main(*sys.argv[1:])
