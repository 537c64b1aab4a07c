"""Each target on its seeds, and on the same few edits of them every time."""

import importlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fuzz.editing import Editor
from tests.fuzz.targets import NAMES, shell

EXAMPLES = dict.fromkeys(NAMES, 300) | {"policy": 150, "requests": 150, "forecast": 40}
EXAMPLES |= dict.fromkeys(("csv_files", "json_records", "workbooks", "delta_logs", "blocks"), 80)
EXAMPLES |= dict.fromkeys(("mysql_rows", "secret_text", "notebooks", "settings_files"), 100)


@st.composite
def edited(draw, editor):
    data, chance = draw(st.sampled_from(editor.seeds)), draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 3))):
        data = editor.edit(data, chance)
    return data


@pytest.mark.parametrize("name", NAMES)
def test_what_must_hold_does(name, tmp_path):
    module = importlib.import_module(f"tests.fuzz.targets.{name}")
    editor, accepted = Editor(module), set()

    @settings(
        max_examples=EXAMPLES[name],
        derandomize=True,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(edited(editor))
    def explore(data):
        accepted.add(check(data))

    with module.target(tmp_path) as check:
        assert sum(map(check, editor.seeds)) > len(editor.seeds) / 4
        explore()
    assert accepted == {True, False}, "the edits should get past the parser, but not always"


def test_bash_tells_when_the_denied_program_runs(tmp_path):
    bash = shell.Bash(tmp_path)
    assert [text for text in shell.SEEDS if bash.runs_it(text)] == shell.RUN_IT
