"""A private column is not overlooked where a title could be taken for the header."""

import pytest
from openpyxl import Workbook

from nbgate.gate.privacy.worker import _Reader
from nbgate.tables.errors import Unreadable

ROWS = [["Export"], ["Patient", "Town", "Ward"], ["Ann", "Oslo", "East"], ["Bo", "Rome", "West"]]


def private_values(path):
    columns = _Reader(str(path), [], lambda name: name == "Patient").columns()
    return [value for _, values in columns for value in values.to_pylist()]


@pytest.mark.parametrize(
    ("title", "delimiter"), [("Export", ","), ("Export", ";"), ("Export,,", ",")]
)
def test_a_csv_file_is_refused_until_a_blank_line_settles_it(
    tmp_path, monkeypatch, title, delimiter
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path, table = tmp_path / "a.csv", "\n".join(map(delimiter.join, ROWS[1:]))
    path.write_text(f"{title}\n{table}")
    with pytest.raises(Unreadable, match=r"a title or a header|line 2 has 3 cells"):
        private_values(path)
    path.write_text(f"{title}\n\n{table}")
    assert private_values(path) == ["Ann", "Bo"]


def test_a_sheet_is_refused(tmp_path):
    book = Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(Unreadable, match="a title or a header"):
        private_values(tmp_path / "a.xlsx")
