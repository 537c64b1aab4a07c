"""A deny rule holds for what a program really writes, by whatever means."""

import os
import shlex

import pytest

from tests.support.name_making import EVERY_WAY, SWAP


@pytest.mark.parametrize(
    "command",
    [
        "mkdir -p data/raw",
        "mkdir -p p/raw; touch p/raw/x.csv; mv p data",
        "mkdir -p p/raw data; " + SWAP.format("p", "data"),
        "mkdir -p p/raw data; " + SWAP.format("data", "p"),
        "mkdir -p p/raw; ln -s p data",
        "mkdir -p p/raw; ln -s p q; mv q data",
        "mkdir -p $TMPDIR/p/raw; mv $TMPDIR/p data",
    ],
)
def test_a_denied_path_cannot_be_put_together(harness, command):
    harness.rule("deny", "writes", "data/raw/**", mode="unrestricted")
    result = harness.unasked(command)
    assert (result.status, result.decider) == ("denied", "policy"), result.text
    assert not os.path.lexists(harness.root / "data/raw")


def test_a_folder_that_cannot_be_searched_is_not_moved_into_place(harness):
    harness.rule("deny", "writes", "data/raw/**", mode="unrestricted")
    harness.unasked("mkdir -p p/raw; chmod 300 p; mv p data; chmod 700 p")
    assert not os.path.lexists(harness.root / "data/raw")


@pytest.mark.parametrize(("rule", "by"), [("data/raw/**", "policy"), ("data/*.csv", "headless")])
def test_the_link_that_a_rule_goes_through_is_not_taken_away(harness, rule, by):
    harness.rule("deny", "writes", rule, mode="unrestricted")
    harness.put("store/raw/a.csv", "")
    (harness.root / "data").symlink_to("store")
    assert (harness.unasked("rm data").decider, (harness.root / "data").is_symlink()) == (by, True)


def test_no_system_call_makes_a_denied_name_where_the_real_files_are_written(paused):
    paused.rule("deny", "writes", "*.parquet", mode="unrestricted")
    result = paused.unasked(shlex.join(["python", "-Sc", EVERY_WAY, "a.parquet"]))
    assert (result.status, result.stdout, os.listdir(paused.root)) == ("denied", "[]\n", [])
