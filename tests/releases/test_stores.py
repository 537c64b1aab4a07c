"""What each release stored opens whole: its log, replays, grants, artifacts and change sets."""

import pytest

from tests.releases import stores

ARCHIVES = sorted(file.name for file in stores.FOLDER.glob("*.tar.xz"))


def test_this_version_has_left_its_stores():
    assert set(stores.names(stores.VERSION)) <= set(ARCHIVES)


@pytest.mark.parametrize("archive", ARCHIVES)
def test_work_goes_on_in(archive, tmp_path):
    stores.check(stores.FOLDER / archive, tmp_path)
