import pytest

from nbgate.llm.refused_fields import refused_fields

FIELDS = ("provider", "store", "reasoning_effort")


@pytest.mark.parametrize(
    ("status", "error", "named"),
    [
        (400, {"message": "Not supported with this model.", "param": "store"}, {"store"}),
        (400, {"message": "Unrecognized request argument supplied: store"}, {"store"}),
        (400, "reasoning_effort is not supported.", {"reasoning_effort"}),
        (400, [{"error": {"message": 'Unknown name "store": Cannot find field.'}}], {"store"}),
        (422, {"detail": [{"loc": ["body", "store"], "input": {"provider": 1}}]}, {"store"}),
        (400, {"message": "Provider returned error"}, set()),
        (400, {"message": "No provider can store this."}, set()),
        (400, {"message": "[{'msg': 'too long', 'input': {'provider': {}}}]"}, set()),
        (400, {"message": "Bad value.", "param": "provider.order"}, set()),
        (404, {"message": "No endpoint matches `provider`.", "param": "provider"}, set()),
        (400, None, set()),
    ],
)
def test_only_a_400_or_422_that_names_a_field_refuses_it(status, error, named):
    assert refused_fields(status, error, FIELDS) == named
