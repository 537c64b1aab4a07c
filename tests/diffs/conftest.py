from functools import partial

import pytest

from tests.diffs.diff_harness import DiffHarness
from tests.diffs.direct import Compared


@pytest.fixture
def differ(tmp_path, sandboxes):
    differ = DiffHarness(tmp_path.resolve(), sandboxes)
    yield differ
    differ.policies.close()


@pytest.fixture
def compared(tmp_path, monkeypatch):
    """Takes a file's name and its two contents."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return partial(Compared, tmp_path)
