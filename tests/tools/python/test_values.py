from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from nbgate.core.call import Handover
from nbgate.values.caller_side import ValueFiles


def call(python, code, inputs=None, outputs=()):
    with closing(ValueFiles(inputs or {}, outputs)) as parcel:
        return parcel.unpack(python(code, handover=parcel.handover))


def test_inputs_become_variables_that_last_and_outputs_come_back(on_each):
    frame = pd.DataFrame({"x": np.ones(2_500_000), "kind": np.int8(3)})
    result = call(on_each, "df.loc[0, 'x'] = n; k = {1: (n,)}", {"df": frame, "n": 7}, ["df", "k"])
    assert (frame.x[0], result.value["k"]) == (1, {1: (7,)})
    frame.loc[0, "x"] = 7
    assert result.value["df"].equals(frame)
    assert on_each("int(df.x.sum())").text == "2500006"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x = 1", "The code ran, but did not set `out`, which the caller wants back."),
        ("x = 1; out = [print]", "The code ran, but `out` cannot be moved: the type builtin_"),
        ("x = out = 1; 1 / 0", "It raised ZeroDivisionError"),
    ],
)
def test_an_output_that_cannot_come_back_is_an_error_that_keeps_the_variables(python, code, said):
    result = call(python, code, outputs=["out"])
    assert (result.status, result.value) == ("error", None)
    assert said in result.text
    assert python("x").text == "1"


def test_a_fitted_model_goes_in_and_the_outputs_that_can_move_come_back(python):
    model = LinearRegression().fit([[0], [1]], [0, 2])
    code = "guess = round(model.predict([[3]])[0])"
    result = call(python, code, {"model": model}, ["model", "guess", "unset"])
    assert (result.status, result.value) == ("error", {"guess": 6})
    assert all(words in result.text for words in ("`model` cannot be moved", "set `unset`"))


def test_a_caller_with_no_file_for_outputs_is_told_so_before_anything_runs(python):
    result = python("x = 1", handover=Handover(outputs=("x",)))
    assert "cannot take `outputs`, so nothing ran" in result.text
    assert "NameError" in python("x").text
