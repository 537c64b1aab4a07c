"""What each release stored opens whole: its log, replays, grants, artifacts and change sets."""

from importlib import metadata

import pytest

from tests.releases import day

VERSIONS = sorted(file.name.removesuffix(".tar.xz") for file in day.FOLDER.glob("*.tar.xz"))


def test_this_version_has_left_a_store():
    assert metadata.version("nbgate") in VERSIONS


@pytest.mark.parametrize("version", VERSIONS)
def test_work_goes_on_in_the_store_of(version, tmp_path):
    day.in_place(tmp_path, "_check", version)
