from contextlib import closing

import pytest

from tests.reviewer.reviewer_harness import Desk
from tests.support.model import Model


@pytest.fixture(scope="module")
def shared_model():
    with closing(Model()) as served:
        yield served


@pytest.fixture
def model(shared_model):
    shared_model.script()
    shared_model.otherwise = None
    return shared_model


@pytest.fixture
def harness(shared_driver, model):
    return Desk(shared_driver, model)
