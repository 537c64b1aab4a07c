"""A CSV file gives the same values however it was saved."""

import gzip
from contextlib import closing

import duckdb
import pytest

from nbgate.tools.sql.engines.views import shadow
from nbgate.tools.sql.job import Csv

PLAIN = "id,city,mass\n1,Zürich,1.5\n2,Málaga,1200.25\n3,Oslo,\n"
GERMAN = "id;city;mass\n1;Zürich;1,5\n2;Málaga;1.200,25\n3;Oslo;\n"
ROWS = [(1, "Zürich", 1.5), (2, "Málaga", 1200.25), (3, "Oslo", None)]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def read(content, select="*", name="a.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with closing(duckdb.connect()) as connection:
            notes = shadow(connection, [Csv(name=name)])
            return connection.execute(f"SELECT {select} FROM '{name}'").fetchall(), " ".join(notes)

    return read


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (PLAIN, ""),
        (PLAIN.encode("utf-8-sig"), ""),
        (PLAIN.replace("\n", "\r\n"), ""),
        (PLAIN.replace("\n", "\r\n", 2), ""),
        (PLAIN.replace(",", "\t").encode("utf-16"), "as UTF-16-LE"),
        (PLAIN.encode("utf-16-be"), "as UTF-16-BE"),
        (PLAIN.encode("cp1252"), "as Windows-1252, by a guess"),
        (GERMAN, "mass with a decimal comma"),
        ("sep=;\n" + GERMAN, "split at ';'"),
        ("Masses, by city\n\n" + GERMAN, "from line 3 on"),
        ("Masses,,\n,,\n" + PLAIN, "from line 3 on"),
        (PLAIN + ",,\n,,\n", "empty rows left out"),
        (PLAIN.replace("Oslo,", "Oslo"), "short rows filled"),
        (PLAIN.replace("Oslo,", "Oslo,NA"), "NA and the like as NULL"),
        (PLAIN.replace("1200.25", '"1,200.25"'), "without separators of thousands"),
    ],
)
def test_the_values_are_the_same_and_the_note_says_how(read, content, said):
    rows, note = read(content, "id, city, mass")
    assert rows == ROWS
    assert said in note if said else not note


def test_a_compressed_file_is_mended_too(read):
    assert read(gzip.compress(GERMAN.encode("cp1252")), name="a.csv.gz")[0] == ROWS


def test_a_late_decimal_is_not_rounded(read):
    assert read("a,b\n" + "1,x\n" * 100_000 + "1.5,y\n", "sum(a)")[0] == [(100_001.5,)]


def test_codes_keep_their_zeros_and_namibia_its_code(read):
    assert read("zip,land\n01234,NA\nNA,DE\n") == ([("01234", "NA"), ("NA", "DE")], "")


def test_an_unnamed_index_and_a_single_column_keep_their_header(read):
    assert read(",a\n0,5\n1,6\n", "a")[0] == [(5,), (6,)]
    assert read("a\n1,5\n2,25\n", "a")[0] == [(1.5,), (2.25,)]


def test_what_is_ambiguous_is_said_with_the_option_that_settles_it(read):
    rows, note = read("a;day\n1,234;01/02/2024\n2,345;03/02/2024\n", "a")
    assert rows == [("1,234",), ("2,345",)]
    assert "`decimal_separator`" in note
    assert "dates as %d/%m/%Y (`dateformat`)" in note


def test_a_column_in_doubt_follows_the_others(read):
    assert read('a,b\n"1,200.5","1,500"\n\u22122.5,7\n')[0] == [(1200.5, 1500), (-2.5, 7)]
    assert read("a;b\n1,5;1.500\n2,5;7\n")[0] == [(1.5, 1500), (2.5, 7)]


def test_a_stray_word_and_a_row_of_totals_are_pointed_out(read):
    assert "mass as text, since '#DIV/0!'" in read(PLAIN.replace("Oslo,", "Oslo,#DIV/0!"))[1]
    assert "looks like a total" in read(PLAIN + "Total,,1201.75\n")[1]


def test_a_row_with_too_many_cells_is_never_skipped_in_silence(read):
    with pytest.raises(duckdb.Error, match=r"same number of cells.*null_padding"):
        read("a,b\n1,2\n3,4,5\n6,7\n")


def test_read_csv_is_mended_unless_it_is_given_options(desk):
    desk.site.write("it's.csv", GERMAN)
    desk.site.write("b.csv", PLAIN)
    query = "SELECT sum(a.mass + b.mass) FROM read_csv('it''s.csv') a, read_csv('b.csv') b"
    query += " WHERE a.id = b.id"
    assert desk.rows(query) == [[2403.5]]
    result = desk.call("SELECT mass FROM read_csv('it''s.csv', all_varchar = true)")
    assert result.value["rows"][0] == ["1,5"]
    assert "was read by DuckDB alone" in result.text


@pytest.mark.parametrize("table", ["a.csv", "'*.csv'"])
def test_a_file_that_cannot_be_mended_where_it_stands_is_pointed_out(desk, table):
    desk.site.write("a.csv", GERMAN)
    assert "FROM 'a.csv' would read it so" in desk.call(f"FROM {table}").text
