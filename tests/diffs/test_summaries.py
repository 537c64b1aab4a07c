"""The way to the sandbox and back: limits, what is missing, and answers that are not trusted."""

import base64
import json

import pytest

from nbgate.core.cancellation import Cancellation
from nbgate.diffs import outline, summaries
from nbgate.diffs.outline import MAX_UNIFIED
from nbgate.tools.programs import parser_sandbox
from tests.diffs.diff_harness import PENGUINS, facts, losses

CLEANED = "".join(line for line in PENGUINS.splitlines(keepends=True) if ",NA," not in line)


@pytest.mark.parametrize("backend", ["auto", "landlock"])
def test_rows_reach_the_person_but_neither_the_notebook_nor_the_model(differ, backend):
    differ.configure(f'[sandbox]\nbackend = "{backend}"')
    changed = differ.changed("p.csv", PENGUINS, CLEANED)
    first, diff = outline([changed]), differ.diff(changed)
    assert (first.complete, diff.complete) == (False, True)
    assert losses(diff.sections[0]) == ["11 rows removed"]
    full = diff.text(samples=True)
    assert full.index("11 rows removed") < full.index("Adelie | Torg") < full.index("\n-Adelie,")
    for text in (first.text(samples=False), diff.text(samples=False), diff.brief()):
        assert "p.csv" in text
        assert "Adelie" not in text


def test_a_doubtful_table_falls_back_to_text_that_stays_out_of_the_notebook(differ):
    large = PENGUINS + PENGUINS.partition("\n")[2] * 20
    diff = differ.diff(differ.changed("p.csv", large, f"{large}{'Palmer,' * 9}\n"))
    assert facts(diff.sections[0]) == [
        "Not compared: its structure, since line 7,226 has 10 cells when split at ',', "
        "and the first row has 8",
        "1 line added",
    ]
    assert "+Palmer," in diff.text(samples=True)
    assert "Palmer" not in diff.text(samples=False)


def test_large_text_is_compared_in_the_sandbox_within_one_budget(differ):
    lines = "".join(f"{n:0400}\n" for n in range(6_000))
    diff = differ.diff(*(differ.changed(f"{n}.log", None, f"{lines}{n}\n") for n in range(3)))
    assert [facts(section) for section in diff.sections] == [["6,001 lines"]] * 3
    assert MAX_UNIFIED * 0.9 < len(diff.text(samples=True)) < MAX_UNIFIED * 1.1


def test_with_no_sandbox_nothing_is_parsed_and_the_text_remains(differ):
    differ.configure('[sandbox]\nbackend = "none"')
    section = differ.section("p.csv", PENGUINS, CLEANED)
    assert facts(section)[0] == "11 lines removed"
    assert 'backend = "none"' in facts(section)[1]
    assert "\n-Adelie," in section.unified


def test_without_the_extra_a_csv_file_is_compared_as_text_and_a_planted_module_is_not_run(differ):
    differ.put("pyarrow.py", "raise SystemExit(7)")
    differ.interpreter = differ.interpreter.model_copy(update={"import_paths": (str(differ.root),)})
    rows = "".join(f"{n},{'x' * 500}\n" for n in range(1_200))
    table, parquet = differ.diff(
        differ.changed("a.csv", f"a,b\n-1,y\n{rows}", f"a,b\n{rows}-1,z\n"),
        differ.changed("b.parquet", None, b"PAR1\0"),
    ).sections
    assert losses(table)[0].endswith('pip install "nbgate[data]"')
    assert "+-1,z" in table.unified
    assert facts(parquet)[-1].endswith('pip install "nbgate[data]"')


def test_a_summary_that_is_cut_short_says_why(differ, monkeypatch):
    changed = differ.changed("p.csv", PENGUINS, CLEANED)
    (stopped := Cancellation()).cancel("Answered.")
    with monkeypatch.context() as patch:
        # On a busy machine, a quick worker can finish before this process gets to stop it.
        patch.setattr(
            parser_sandbox, "_START", f"import time; time.sleep(99)\n{parser_sandbox._START}"
        )
        assert "it took over 0.001 s" in differ.diff(changed, seconds=0.001).brief()
        assert "stopped before it was ready" in differ.diff(changed, until=stopped).brief()
    differ.configure("[sandbox]\nmemory_mb = 30")
    rows = "a,b\n" + "1,2\n" * 3_000_000
    assert (
        "over 30 MB of memory" in differ.diff(differ.changed("p.csv", rows, "a,c\n1,2\n")).brief()
    )


def test_the_worker_reads_only_the_changed_files_and_writes_none(differ, monkeypatch):
    changed = differ.changed("p.csv", PENGUINS, CLEANED)
    paths = [changed.before, differ.put("notes.txt"), differ.put(differ.top / "store/other")]
    probe = f"""
for path in {list(map(str, paths))}:
    for mode in "ra":
        try:
            open(path, mode)
            print(path, mode)
        except OSError:
            pass
"""
    monkeypatch.setattr(parser_sandbox, "_START", probe)
    task = {"before": str(changed.before), "after": None}
    lines, _ = parser_sandbox.run_worker(
        summaries.WORKER, [task], differ.plan_context(), Cancellation(), 60
    )
    assert lines == [f"{changed.before} r".encode()]


def answer(**fields):
    empty = {"facts": [], "samples": [], "thumbnails": [], "unified": "", "summarised": True}
    return json.dumps({"place": 0, **empty, **fields}).encode()


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        (b"\xff{", "no valid answer."),
        (answer(place=5), "no valid answer."),
        (answer(facts=[{"text": "x"}] * 1_000), "no valid answer."),
        (
            answer(thumbnails=[{"side": "after", "png": base64.b64encode(b"<svg>").decode()}]),
            "no valid answer.",
        ),
        (answer(facts=[{"text": "a\nb\x1b[0m"}]), "a⏎b⟨U+001B⟩[0m."),
    ],
    ids=range(5),
)
def test_what_comes_back_is_checked(differ, monkeypatch, line, ending):
    monkeypatch.setattr(summaries, "run_worker", lambda *_: ([line], "no valid answer"))
    assert differ.diff(differ.changed("p.csv", PENGUINS, CLEANED)).brief().endswith(ending)
