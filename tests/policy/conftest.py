import pytest

from tests.policy.world import World


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.policies.close()
