"""Write an exported run as a notebook file."""

import json
import os
import re
import secrets
from pathlib import Path

from nbgate.client.reports import TableReport
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.timeline import Export
from nbgate.tools.formatting import counted

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def folder_of(file: str | None) -> str:
    return os.path.realpath(os.path.dirname(os.path.expanduser(file or "")))


def write(export: Export, file: str | None, *, force: bool) -> TableReport:
    name = os.path.expanduser(file or re.sub(r"[^\w-]+", "-", export.name or "")[:50].strip("-"))
    if file and (os.path.isdir(name) or not os.path.basename(name)):
        raise GateError(ErrorCode.INVALID_ARGUMENTS, f"{file} is a folder. Name a file.")
    path = Path(f"{(name or 'run').removesuffix('.ipynb')}.ipynb")
    try:
        _put(path, _notebook(export), force)
    except FileExistsError:
        message = f"{path} exists already. Name another file, or give --force to replace it."
        raise GateError(ErrorCode.CONFLICT, message) from None
    except OSError as error:
        message = f"{path} could not be written: {error.strerror}."
        raise GateError(ErrorCode.TOOL_FAILED, message) from None
    steps, cautions = export.steps, export.cautions
    title = f"Wrote {counted(steps, 'step')} to {path}."
    note = f"Read its {counted(cautions, 'note')} before you pass it on."
    return TableReport(f"{title} {note}" if cautions else title)


def _notebook(export: Export) -> bytes:
    cells: list[object] = [
        {"cell_type": cell.kind, "id": f"cell-{number}", "metadata": {}}
        | ({"execution_count": None, "outputs": []} if cell.kind == "code" else {})
        | {"source": cell.source.splitlines(keepends=True)}
        for number, cell in enumerate(export.cells)
    ]
    notebook = {
        "cells": cells,
        "metadata": {"kernelspec": _KERNEL},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return f"{json.dumps(notebook, indent=1, ensure_ascii=False)}\n".encode()


def _put(path: Path, content: bytes, force: bool) -> None:
    """Write the file so that a failure leaves neither a partial notebook nor a damaged old one."""
    temporary = path.with_name(f".nbgate-{secrets.token_hex(8)}") if force else path
    file = temporary.open("xb")
    try:
        with file:
            file.write(content)
        temporary.replace(path)
    except OSError:
        temporary.unlink()
        raise
