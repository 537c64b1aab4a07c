"""Draw both versions of an image again, small, so that no byte of the file reaches a browser."""

import base64
import io

from PIL import Image, ImageOps

from nbgate.diffs.inside.finding import DiffFinding
from nbgate.diffs.inside.task import Task

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_SIDES = (640, 420, 280)
_MAX_BYTES = 200_000


def compare(task: Task, found: DiffFinding) -> None:
    sizes = []
    for side, path in (("before", task.before), ("after", task.after)):
        if path:
            with Image.open(path, formats=_FORMATS) as image:
                frames = getattr(image, "n_frames", 1)
                more = f", {frames:,} frames" if frames > 1 else ""
                sizes.append(f"{image.width:,} \u00d7 {image.height:,} pixels{more}")
                found.thumbnails.append({"side": side, "png": _thumbnail(image)})
    found.say(" → ".join(dict.fromkeys(sizes)))


def _thumbnail(image: Image.Image) -> str:
    image.draft(None, (_SIDES[0], _SIDES[0]))
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        # More than 8 bits, which would otherwise be cut off to white.
        image = image.convert("F")
        top = image.getextrema()[1]
        scale = 255 / top if isinstance(top, float) and top > 0 else 1
        image = image.point(lambda value: value * scale)
    small = image.convert("RGBA")
    small.info.clear()
    for side in _SIDES:
        small.thumbnail((side, side))
        small.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _MAX_BYTES:
            break
    return base64.b64encode(png.getvalue()).decode()
