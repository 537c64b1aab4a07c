"""Runs in a sandbox: draws an image file again, at the size that a model is given."""

import json
import os
from typing import Any

from nbgate.tables.worker_io import read_tasks
from nbgate.tools.python.inside.pictures import FILE_FORMATS, scaled


def main() -> None:
    (task,) = read_tasks()
    print(json.dumps(_attempt(task["after"])), flush=True)
    os._exit(0)


def _attempt(path: str) -> dict[str, Any]:
    try:
        from PIL import Image, ImageOps
    except ModuleNotFoundError:
        return {"error": 'the kernel lacks Pillow. Install it with: pip install "nbgate[data]"'}
    try:
        with Image.open(path, formats=FILE_FORMATS) as image:
            upright = ImageOps.exif_transpose(image)
            return {"image": scaled(upright), "width": upright.width, "height": upright.height}
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        return {"error": f"it cannot be decoded ({str(error).replace(path, 'the file')})"}
