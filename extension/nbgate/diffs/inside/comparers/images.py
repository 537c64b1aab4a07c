"""Draw both versions of an image again, small, so that no byte of the file reaches a browser."""

import base64
import io

from PIL import Image, ImageOps

from nbgate.diffs.inside.finding import DiffFinding
from nbgate.diffs.inside.task import Task
from nbgate.tools.python.inside.pictures import FILE_FORMATS, as_rgba

_SIDES = (640, 420, 280)
_MAX_BYTES = 200_000


def compare(task: Task, found: DiffFinding) -> None:
    sizes = []
    for side, path in (("before", task.before), ("after", task.after)):
        if path:
            with Image.open(path, formats=FILE_FORMATS) as image:
                frames = getattr(image, "n_frames", 1)
                more = f", {frames:,} frames" if frames > 1 else ""
                sizes.append(f"{image.width:,} \u00d7 {image.height:,} pixels{more}")
                found.thumbnails.append({"side": side, "png": _thumbnail(image)})
    found.say(" → ".join(dict.fromkeys(sizes)))


def _thumbnail(image: Image.Image) -> str:
    image.draft(None, (_SIDES[0], _SIDES[0]))
    small = as_rgba(ImageOps.exif_transpose(image))
    small.info.clear()
    for side in _SIDES:
        small.thumbnail((side, side))
        small.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _MAX_BYTES:
            break
    return base64.b64encode(png.getvalue()).decode()
