"""Changes of several files that are one thing, made by real programs through a real gate."""

import io
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake

from nbgate.core.errors import GateError
from nbgate.diffs.rows import RowQuery
from nbgate.journal.history import Filter
from tests.diffs.diff_harness import facts, losses
from tests.support.site import eventually

EVENTS = pd.DataFrame(
    {"day": np.arange(36_000) % 36, "n": np.arange(36_000), "is_bot": np.arange(36_000) < 5_141}
)


def card(driver, command):
    """The finished diff of a command's card, and what the model is told after a rejection."""
    pending = driver.start("shell", {"command": command})
    confirmation_id = pending.asked().confirmation_id
    eventually(lambda: driver.gate.confirmation(confirmation_id).shown.complete)
    shown = driver.gate.confirmation(confirmation_id).shown
    return shown, pending.answer(False).result().text


def python(code):
    return f"{sys.executable} -c '{code}'"


def test_a_filtered_parquet_folder_is_one_table(driver):
    EVENTS.to_parquet(driver.site.workspace / "events", partition_cols=["day"], index=False)
    code = (
        'import pandas, shutil; f = pandas.read_parquet("events"); shutil.rmtree("events"); '
        'f[~f.is_bot].to_parquet("events", partition_cols=["day"], index=False)'
    )
    shown, told = card(driver, python(code))
    (section,) = shown.sections
    assert (shown.headline, losses(section)) == ("Change events/", ["5,141 rows removed"])
    assert section.samples[0].columns == ("n", "is_bot", "day")
    assert "36,000 → 30,859 rows. Of the removed rows, they have the lowest n" in told
    assert "5140" not in told


@pytest.mark.parametrize(("parts", "files"), [(1, "1 file"), (40, "40 files")])
def test_a_renamed_partition_changes_its_column(driver, parts, files):
    for n in range(parts):
        driver.site.write(f"ds/zip=010/part-{n}.csv", f"a,b\nx,{n}\n")
    (section,) = card(driver, "mv ds/zip=010 ds/zip=10")[0].sections
    assert losses(section) == [f"The column zip changes in every row of {files}: 010 → 10"]
    driver.site.write("lr=0.1/config.json", "{}")
    assert not any(map(losses, card(driver, "mv ds other; mv lr=0.1 lr=0.2")[0].sections))


def test_saved_rows_keep_text_as_text_and_numbers_as_numbers(driver):
    rows = "007,-1.5,2024-03-01\n1-2,2,2024-03-02\nSEPT2,3,2024-03-03\n12,4,2024-03-04\n"
    driver.site.write("a.csv", f"code,n,day\n{rows}")
    (section,) = card(driver, "echo code,n,day > a.csv")[0].sections
    (record,) = driver.gate.journal.history.page(Filter(), 5).calls
    query = RowQuery(source=section.source, kind="removed")
    driver.gate.admin.changed_rows(record.key).write_csv(query, file := io.StringIO())
    assert file.getvalue().splitlines() == [
        "row,code,n,day",
        "1,'007,-1.5,2024-03-01",
        "2,'1-2,2,2024-03-02",
        "3,'SEPT2,3,2024-03-03",
        "4,'12,4,2024-03-04",
    ]


def test_a_delete_in_a_delta_table_is_removed_rows(driver):
    table = driver.site.workspace / "events"
    write_deltalake(table, EVENTS[:20_000])
    write_deltalake(table, EVENTS[20_000:], mode="append")
    shown, _ = card(
        driver, python('import deltalake; deltalake.DeltaTable("events").delete("is_bot")')
    )
    (section,) = shown.sections
    assert losses(section) == ["5,141 rows removed"]
    assert "Not counted: the 1 file that did not change, with 16,000 rows" in facts(section)


def test_a_change_that_is_only_in_the_log_of_sqlite_shows(driver):
    with closing(sqlite3.connect(driver.site.workspace / "shop")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        EVENTS[:10].to_sql("events", connection, index=False)
    code = (
        'import os, sqlite3; c = sqlite3.connect("shop"); '
        'c.execute("DELETE FROM events WHERE n = 3"); c.commit(); os._exit(0)'
    )
    (section,) = card(driver, python(code))[0].sections
    assert (section.name, losses(section)) == ("shop", ["events: 1 row removed"])


def test_a_change_that_is_only_in_the_log_of_duckdb_shows(driver):
    with duckdb.connect(driver.site.workspace / "a.duckdb") as connection:
        connection.execute("CREATE TABLE t AS FROM range(10)")
    code = (
        'import duckdb, os; c = duckdb.connect("a.duckdb"); '
        'c.execute("DELETE FROM t WHERE range = 3"); os._exit(0)'
    )
    (section,) = card(driver, python(code))[0].sections
    assert losses(section) == ["t: 1 row removed"]


GIT = "git -c user.name=Ann -c user.email=ann@example.org"


@pytest.fixture
def repository(driver):
    steps = (
        f"git init -qb main . && echo 1 > a && git add a && {GIT} commit -qm First",
        f"git switch -qc idea && echo 2 > a && {GIT} commit -qam 'A good idea'",
        f"echo 3 > a && {GIT} commit -qam 'A better one' && git switch -q main",
        f"echo 4 > a && {GIT} stash -q && git gc -q",
    )
    subprocess.run(" && ".join(steps), shell=True, cwd=driver.site.workspace, check=True)
    return driver


def test_a_destroyed_branch_and_stash_are_lost_commits(repository):
    command = "git branch -qD idea; git stash clear; git reflog expire --expire=now --all"
    command += "; git gc -q --prune=now"
    shown, told = card(repository, command)
    (section,) = shown.sections
    assert losses(section) == [
        "2 commits no longer on any branch or tag",
        "1 stash dropped",
        "1 branch deleted: idea",
    ]
    assert not section.quiet
    assert [row.cells[3] for row in section.samples[0].rows][1:] == ["A better one", "A good idea"]
    assert "good idea" not in told


def test_a_commit_is_quiet_and_deleted_objects_are_not(repository):
    (section,) = card(repository, f"{GIT} commit -q --allow-empty -m More")[0].sections
    assert (section.quiet, facts(section)[:2]) == (True, ["1 branch moved: main", "1 commit added"])
    (section,) = card(repository, "rm -f .git/objects/pack/*.pack")[0].sections
    assert section.loses
    assert not section.quiet


def test_rows_are_listed_only_for_a_table_that_the_call_changes_and_policy_shows(driver):
    driver.site.write("a.csv", "a,b\n1,x\n2,y\n")
    driver.site.write("b.csv", "a,b\n1,x\n")
    (section,) = card(driver, "cp b.csv a.csv")[0].sections
    (record,) = driver.gate.journal.history.page(Filter(), 5).calls

    def page(**fields):
        query = RowQuery(**{"source": section.source, "kind": "removed", **fields})
        return driver.gate.admin.changed_rows(record.key).page(query)

    assert [row.cells for row in page().rows] == [("2", "y")]
    for fields, why in (
        ({"source": "b.csv"}, "no longer kept"),
        ({"table": 1}, "no such table"),
        ({"column": 2}, "no such column"),
    ):
        with pytest.raises(GateError, match=why):
            page(**fields)
    driver.site.policy('[[rule]]\ndecision = "deny"\nreads = "a.csv"')
    with pytest.raises(GateError, match="policy keeps it from being read"):
        page()
