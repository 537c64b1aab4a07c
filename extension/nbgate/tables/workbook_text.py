"""The sandboxed worker behind `read_file` for a workbook: it prints a window of it as text."""

import csv
import io
import json
import os
from collections.abc import Iterator
from typing import Any

from nbgate.tables.errors import Unreadable
from nbgate.tables.worker_io import read_tasks


def main() -> None:
    (task,) = read_tasks()
    print(json.dumps(_attempt(task)), flush=True)
    os._exit(0)


def _attempt(task: dict[str, Any]) -> dict[str, object]:
    try:
        return _window(task["after"], task["first"], task["room"])
    except Unreadable as why:
        return {"error": str(why)}
    except ModuleNotFoundError as error:
        remedy = 'Install it with: pip install "nbgate[data]"'
        return {"error": f"the kernel lacks {error.name}. {remedy}"}


def _window(path: str, first: int, room: int) -> dict[str, object]:
    """The text from line `first` on, of just over `room` characters, and the count of all lines."""
    text, total = "", 0
    for total, line in enumerate(_lines(path), 1):
        if total >= first and len(text) <= room:
            text += f"{line[: room + 1]}\n"
    return {"text": text, "total": total}


def _lines(path: str) -> Iterator[str]:
    """Each sheet as CSV from its first row on, below a line with its name."""
    from nbgate.tables.cells import text_of
    from nbgate.tables.workbook import Workbook, about_formulas
    from nbgate.tables.workbook_parts import uncalculated_formulas

    book, uncalculated = Workbook(path), uncalculated_formulas(path)
    for sheet in book.sheets:
        formulas = uncalculated.get(sheet)
        rows, text = book.grid(sheet, formulas), io.StringIO()
        remark = f", with {about_formulas(list(formulas))}" if formulas else ""
        yield f"## Sheet {json.dumps(sheet, ensure_ascii=False)}, rows: {len(rows):,}{remark}"
        cells = (["" if cell is None else text_of(cell) for cell in row] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(cells)
        yield from text.getvalue().split("\n")[:-1]
