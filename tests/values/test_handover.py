import os
import tempfile
from contextlib import closing, suppress

import pandas as pd
import pyarrow as pa
import pytest

from nbgate.core.call import Handover
from nbgate.core.errors import GateError, ToolError
from nbgate.core.lifecycle import Status
from nbgate.core.result import Result
from nbgate.values import container, files, transfer
from nbgate.values.caller_side import ValueFiles

OK = Result(call_id="c", trace_id="t", tool="python", status=Status.OK, text="Done.")


@pytest.fixture(params=["in memory", "on disk"])
def folder(request, tmp_path, monkeypatch):
    """On disk is how it goes on macOS, which has no files in memory."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if request.param == "on disk":
        monkeypatch.setattr(files, "in_memory", lambda: None)
    return tmp_path


def test_values_go_both_ways_and_leave_nothing_behind(folder):
    before = len(os.listdir("/proc/self/fd"))
    with closing(ValueFiles({"df": pd.DataFrame({"a": range(2_000)})}, ["n"])) as parcel:
        assert parcel.handover.inputs == {"df": "DataFrame, 2,000 by 1"}
        with transfer.inputs(parcel.handover) as given, transfer.outputs(parcel.handover) as out:
            container.write(out, {"n": len(container.read(given)["df"]), "unasked": 1})
        assert parcel.unpack(OK).value == {"n": 2_000}
    assert (list(folder.iterdir()), len(os.listdir("/proc/self/fd"))) == ([], before)


def test_a_sandbox_can_change_neither_of_the_callers_files(folder):
    with closing(ValueFiles({"n": 1}, ["n"])) as parcel:
        with transfer.inputs(parcel.handover) as given, transfer.outputs(parcel.handover) as out:
            container.write(out, {"n": 2})
            kept = os.dup(out)
            with suppress(PermissionError):
                os.truncate(f"/proc/self/fd/{given}", 0)
        os.truncate(kept, 0)
        os.close(kept)
        with open(parcel.handover.inputs_file, "rb") as file:
            assert container.read(file) == {"n": 1}
        assert parcel.unpack(OK).value == {"n": 2}


def test_the_value_of_a_query_is_its_table():
    with closing(ValueFiles({}, ())) as parcel:
        assert parcel.unpack(OK) is OK
        with transfer.outputs(parcel.handover) as out:
            container.write_table(out, pa.table({"a": [1]}))
        assert parcel.unpack(OK).value.to_dict("list") == {"a": [1]}


@pytest.mark.parametrize(
    ("fill", "why"),
    [
        (lambda out: None, "the tool did not send any"),
        (lambda out: os.write(out, b"junk"), "it is not a file of values"),
        (lambda out: container.write(out, {"other": 1}), "`n` is not among them"),
    ],
)
def test_outputs_that_cannot_be_read_give_an_error_result(fill, why):
    with closing(ValueFiles({}, ["n"])) as parcel:
        with transfer.outputs(parcel.handover) as out:
            fill(out)
        result = parcel.unpack(OK)
    assert (result.status, result.error_code, result.value) == ("error", "tool_failed", None)
    assert why in result.text


def test_a_file_with_holes_is_not_copied():
    with (
        closing(ValueFiles({}, ["n"])) as parcel,
        pytest.raises(ToolError, match="not a file of values"),
        transfer.outputs(parcel.handover) as out,
    ):
        os.truncate(out, 2**20)


def test_more_than_a_third_of_a_containers_memory_does_not_come_back(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{3 * 2**20}\n")
    monkeypatch.setattr(transfer, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    with closing(ValueFiles({}, ["n"])) as parcel:
        with (
            pytest.raises(ToolError, match="take 2 MiB, and at most 1 MiB"),
            transfer.outputs(parcel.handover) as out,
        ):
            container.write(out, {"n": bytes(2**21)})
        assert os.path.getsize(parcel.handover.outputs_file) == 0


def test_the_gate_opens_only_files_of_values(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for name in ("notes.txt", "nbgate-values-gone"):
        handover = Handover(outputs_file=str(tmp_path / name))
        with pytest.raises(ToolError, match="nothing ran"), transfer.outputs(handover):
            pass
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("inputs", "outputs", "why"),
    [
        ({"f": (n for n in "")}, (), "`f` cannot be moved"),
        ({"a b": 1}, (), "'a b' in `inputs` is not the name of a variable"),
        ({}, ["class"], "'class' in `outputs`"),
        ({}, "out", "must be a list of names"),
        ([1], (), "must be a dict"),
    ],
)
def test_what_cannot_be_sent_is_an_invalid_argument(inputs, outputs, why):
    with pytest.raises(GateError, match=why) as caught:
        ValueFiles(inputs, outputs)
    assert caught.value.code == "invalid_arguments"


def test_plain_values_import_no_library_and_a_missing_one_names_the_extra(site):
    said = site.script("""
        import sys
        from nbgate.values.caller_side import ValueFiles
        ValueFiles({"n": [1, (2,)]}, ["out"]).close()
        print({"numpy", "pandas", "pyarrow"} & set(sys.modules))
        sys.modules["pyarrow"] = None
        import pandas, polars
        ValueFiles({"df": pandas.DataFrame({"a": ["x"] * 20_000, "b": 1.5})}, ()).close()
        try:
            ValueFiles({"df": polars.DataFrame({"a": [1]})}, ())
        except Exception as error:
            print(error)
    """)
    assert said.startswith("set()\nInvalid arguments: `df` cannot be moved: it needs pyarrow.")
    assert "pip install 'nbgate[data]'" in said
