import pytest

from tests.diffs.diff_harness import DiffHarness


@pytest.fixture
def differ(tmp_path, sandboxes):
    differ = DiffHarness(tmp_path.resolve(), sandboxes)
    yield differ
    differ.policies.close()
