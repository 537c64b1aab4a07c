"""Save a DataFrame in each format, with the library that a user would save it with."""

import gzip
import io
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import xlwt


def _buffered(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def database(connect, *steps, start=None):
    """The bytes of a database after these statements, or functions of its connection."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.db"
        if start:
            path.write_bytes(start)
        with closing(connect(str(path))) as connection:
            for step in steps:
                step(connection) if callable(step) else connection.execute(step)
                connection.commit()
        return path.read_bytes()


def _xls(frame):
    book = xlwt.Workbook()
    sheet = book.add_sheet("t")
    for row, cells in enumerate([list(frame.columns), *frame.astype(object).to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            if not pd.isna(cell):
                sheet.write(row, column, cell)
    return _buffered(book.save)


def _excel(engine):
    return lambda f: _buffered(
        lambda to: f.to_excel(to, sheet_name="t", index=False, engine=engine)
    )


WRITERS = {
    "a.csv": lambda f: f.to_csv(index=False),
    "excel.csv": lambda f: f.to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    ).encode("utf-8-sig"),
    "a.tsv.gz": lambda f: gzip.compress(f.to_csv(index=False, sep="\t").encode("utf-16")),
    "a.parquet": lambda f: f.to_parquet(index=False),
    "a.feather": lambda f: _buffered(f.reset_index(drop=True).to_feather),
    "a.jsonl": lambda f: f.to_json(orient="records", lines=True),
    "a.json": lambda f: f.to_json(orient="records", indent=1),
    "a.xlsx": _excel("openpyxl"),
    "a.ods": _excel("odf"),
    "a.xls": _xls,
    "a.sqlite": lambda f: database(sqlite3.connect, lambda c: f.to_sql("t", c, index=False)),
    "a.duckdb": lambda f: database(duckdb.connect, lambda c: c.from_df(f).create("t")),
}
