"""Which findings are the reviewer's to answer."""

import pytest

from tests.policy.world import rule

AUTO = 'mode = "auto"\n'


def reviewable(verdict):
    return [finding.reviewable for finding in verdict.findings]


@pytest.mark.parametrize(
    ("operator", "user", "expected"),
    [
        ("", AUTO, True),
        ('operator.max_mode = "auto"', AUTO, True),
        ('operator.max_mode = "ask"', AUTO, False),
        ("", 'mode = "ask"', False),
        ("", AUTO + rule("ask", risk="L2"), False),
        ("", AUTO + 'tool.send_report.risk = "L3"', False),
        ("", AUTO + "tool.send_report.approvable = false", False),
        ('tool.send_report.risk = "L3"', AUTO + 'tool.send_report.risk = "L2"', True),
        (
            'operator.max_mode = "auto"\ntool.send_report.risk = "L3"',
            AUTO + 'tool.send_report.risk = "L2"',
            False,
        ),
    ],
)
def test_only_auto_modes_default_for_l2_within_the_operators_cap(world, operator, user, expected):
    world.operator(operator)
    world.user(user)
    assert reviewable(world.invoke()) == [expected]
