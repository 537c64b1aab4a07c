"""Any file is read as cells or left as text, and a valid notebook has nbformat's own cells."""

import io
import json
import warnings
from contextlib import nullcontext

import nbformat

from nbgate.tools.files.notebook_cells import as_text, cells_in
from tests.fuzz.targets import JSON_WORDS

_OUTPUTS = [
    {"output_type": "stream", "name": "stdout", "text": ["a\n", "\x1b[1mb"]},
    {"output_type": "error", "ename": "KeyError", "evalue": "'x'", "traceback": []},
    {"output_type": "display_data", "metadata": {}, "data": {"image/png": "", "text/plain": "p"}},
    {"output_type": "display_data", "metadata": {}, "data": {"text/plain": ["1", "2"]}},
]
_CELLS = [
    {"cell_type": "markdown", "id": "m", "metadata": {}, "source": ["# A\n", "é"]},
    *(
        {"cell_type": "code", "id": f"c{n}", "metadata": {}, "source": "x = 1"}
        | {"execution_count": None, "outputs": [output]}
        for n, output in enumerate(_OUTPUTS)
    ),
]
SEEDS = [
    json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    for cells in (_CELLS[:2], _CELLS[2:4], _CELLS[4:])
]
WORDS = [*JSON_WORDS, '"data":{},', '"text":1,', '"outputs":[],', "\\r", "\\u001b"]


def target(folder):
    return nullcontext(check)


def check(data):
    cells, wanted = cells_in(io.BytesIO(data)), _valid(data)
    if wanted is not None:
        assert [(cell.kind, cell.source) for cell in cells] == wanted
    if cells is not None:
        as_text(cells, str).encode()
    return cells is not None


def _valid(data):
    try:
        with warnings.catch_warnings(action="error"):
            notebook = nbformat.reader.reads(data.decode())
            nbformat.validate(json.loads(data), version=4, version_minor=5)
    except Exception:  # nbformat raises whatever a wrong structure leads it into.
        return None
    return [(cell.cell_type, cell.source) for cell in notebook.cells]
