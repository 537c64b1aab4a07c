"""Send a value through a file of values, and compare what arrives."""

import tempfile

import numpy as np
import pandas as pd

from nbgate.values import container


def moved(value):
    with tempfile.TemporaryFile() as file:
        container.write(file, {"value": value})
        return container.read(file)["value"]


def assert_same(got, sent):
    assert type(got) is type(sent)
    if isinstance(sent, pd.DataFrame):
        pd.testing.assert_frame_equal(
            got, sent, check_exact=True, check_index_type=True, check_column_type=True
        )
        for n in range(sent.shape[1]):
            assert_same(got.iloc[:, n], sent.iloc[:, n])
    elif isinstance(sent, pd.Series):
        pd.testing.assert_series_equal(got, sent, check_exact=True, check_index_type=True)
        assert list(map(repr, got)) == list(map(repr, sent))
    elif isinstance(sent, pd.Index):
        pd.testing.assert_index_equal(got, sent, exact=True)
    elif isinstance(sent, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (sent.dtype, sent.shape)
        assert repr(got.tolist()) == repr(sent.tolist())
    elif isinstance(sent, dict):
        assert_same(list(got.items()), list(sent.items()))
    elif isinstance(sent, list | tuple):
        for pair in zip(got, sent, strict=True):
            assert_same(*pair)
    elif isinstance(sent, set | frozenset):
        assert got == sent
    else:
        assert repr(got) == repr(sent)
