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

from tests.releases import day
from tests.support.postgres import PASSWORD, USER, Postgres, TeamStore, programs, sql
from tests.support.site import REPOSITORY, Site

PLACE = Path("/var/tmp")
FOLDER = Path(__file__).parent
TEAM = "Team-0"
# In place of this machine's own.
PYTHON = json.dumps({"executable": "/usr/bin/python3", "prefixes": ["/usr"], "import_paths": []})


def names(version):
    return [f"{version}-{kind}.tar.xz" for kind in ("sqlite", "team")]


def in_place(folder, act, store=None):
    command = ["bwrap", "--dev-bind", "/", "/", "--bind", folder, PLACE]
    command += ["--unshare-uts", "--hostname", "example"] * (act == "work")
    command += [sys.executable, "-m", "tests.releases.stores", act, *filter(None, [store])]
    subprocess.run(command, cwd=REPOSITORY, check=True)


def keep_sqlite(folder):
    in_place(folder, "work")
    with closing(sqlite3.connect(folder / "data/nbgate/journal.db", isolation_level=None)) as store:
        store.execute(
            "UPDATE calls SET caller = json_set(caller, '$.interpreter', json(?))", [PYTHON]
        )
        store.execute("VACUUM")


def keep_team(folder):
    with closing(Postgres()) as cluster:
        team = cluster.new_team()
        in_place(folder, "work", url := team.add("ada"))
        sql(
            url,
            "UPDATE calls SET caller = jsonb_set(caller::jsonb, '{interpreter}', %s)::json",
            PYTHON,
        )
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
                own = map(os.fsencode, (REPOSITORY, sys.prefix, sys.base_prefix))
                assert not any(path in file.read_bytes() for path in own), file
            if (folder / part).exists():
                packed.add(folder / part, part)


def check(archive, folder):
    """A team's owner upgrades the store first, as the manual says."""
    subprocess.run(["tar", "--no-same-owner", "-xpf", archive, "-C", folder], check=True)
    if not (folder / "cluster.sql").exists():
        return in_place(folder, "check")
    with closing(Postgres()) as cluster:
        restore = ["-qXv", "ON_ERROR_STOP=1", "-o", os.devnull, "-f", folder / "cluster.sql"]
        subprocess.run([programs() / "psql", *restore, cluster.url()], check=True)
        sql(cluster.url(), f"ALTER ROLE \"{TEAM}\" PASSWORD '{PASSWORD}'")
        team = TeamStore(cluster.url(TEAM).replace(USER, TEAM))
        team.migrate()
        return in_place(folder, "check", team.add("ada", new_password=True))


def main(act, store=None):
    if act == "keep":
        for name, fill in zip(
            names(metadata.version("nbgate")), (keep_sqlite, keep_team), strict=True
        ):
            keep(FOLDER / name, fill)
        return
    with closing(Site(PLACE)) as site:
        site.variables |= {"NBGATE_STORE": store} if store else {}
        getattr(day, act)(site)


if __name__ == "__main__":
    main(*sys.argv[1:])
