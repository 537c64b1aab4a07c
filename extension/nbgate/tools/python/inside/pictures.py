"""Plots and images as PNG or JPEG, each with a few words for a reader who cannot see it."""

import base64
import contextlib
import io
import sys
from typing import Any

FILE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
"""The decoders that PIL may use on a user's file."""

_MAX_BYTES = 8 * 2**20
_MAX_SIDE = 2400
_MODEL_SIDE = 1568
"""Providers scale a larger picture down to about this, and charge for it all the same."""
_MODEL_BYTES = 2**19
_MAX_AXES = 6
_MAX_CAPTION = 500


def describe(value: Any, kinds: set[str]) -> dict[str, Any] | None:
    if "matplotlib.Figure" in kinds:
        return _figure(value)
    if "PIL.Image" in kinds:
        return _image(value)
    for method, mime in (("_repr_png_", "image/png"), ("_repr_jpeg_", "image/jpeg")):
        data = getattr(value, method)() if hasattr(type(value), method) else None
        data = data[0] if isinstance(data, tuple) else data
        if isinstance(data, str | bytes):
            data = base64.b64decode(data) if isinstance(data, str) else data
            return _picture(data, f"An image of a {type(value).__name__}", mime)
    return None


def _figure(figure: Any) -> dict[str, Any]:
    file = io.BytesIO()
    dpi = min(figure.dpi, _MAX_SIDE / max(figure.get_size_inches()))
    figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
    sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_fig(figure)
    parts = [text.get_text() for text in figure.texts] + list(map(_axes, figure.axes[:_MAX_AXES]))
    count = f" with {len(figure.axes)} axes" if len(figure.axes) > 1 else ""
    said = "; ".join(filter(None, parts))
    return _picture(file.getvalue(), f"A plot{count}: {said}" if said else f"A plot{count}")


def _axes(axes: Any) -> str:
    labels = {"title": axes.get_title(), "x": axes.get_xlabel(), "y": axes.get_ylabel()}
    if legend := axes.get_legend():
        labels["legend"] = " | ".join(text.get_text() for text in legend.get_texts())
    return ", ".join(f'{name} "{text}"' for name, text in labels.items() if text)


def _image(image: Any) -> dict[str, Any]:
    small = image.copy() if image.mode in ("1", "L", "P", "RGB", "RGBA") else image.convert("RGB")
    small.thumbnail((_MAX_SIDE, _MAX_SIDE))
    caption = f"An image of {image.width:,} by {image.height:,} pixels"
    small.save(file := io.BytesIO(), "PNG")
    if file.tell() <= _MAX_BYTES:
        return _picture(file.getvalue(), caption)
    small.convert("RGB").save(file := io.BytesIO(), "JPEG")
    return _picture(file.getvalue(), caption, "image/jpeg")


def _picture(data: bytes, caption: str, mime: str = "image/png") -> dict[str, Any]:
    if len(data) > _MAX_BYTES:
        raise ValueError(
            f"The picture is larger than {_MAX_BYTES // 2**20} MiB. Save it to a file."
        )
    encoded = base64.urlsafe_b64encode(data).decode()
    picture = {"kind": "picture", "mime": mime, "data": encoded, "caption": caption[:_MAX_CAPTION]}
    return picture | {"small": _smaller(data)}


def _smaller(data: bytes) -> dict[str, str] | None:
    """None if the picture is small enough for a model, or cannot be scaled."""
    with contextlib.suppress(Exception):
        from PIL import Image

        with Image.open(io.BytesIO(data)) as image:
            if max(image.size) > _MODEL_SIDE or len(data) > _MODEL_BYTES:
                return scaled(image)
    return None


def as_rgba(image: Any) -> Any:
    """A PIL image in 8-bit RGBA. Deeper pixels are rescaled, or they would be clipped to white."""
    if image.mode[0] in "IF":
        image = image.convert("F")
        brightest = image.getextrema()[1]
        scale = 255 / brightest if brightest > 0 else 1
        image = image.point(lambda value: value * scale)
    return image.convert("RGBA")


def scaled(image: Any) -> dict[str, str]:
    """A PIL image at a model's size, on white, and with none of its metadata."""
    from PIL import Image

    small = as_rgba(image)
    small.thumbnail((_MODEL_SIDE, _MODEL_SIDE))
    flat = Image.new("RGB", small.size, "white")
    flat.paste(small, mask=small)
    mime = "image/png"
    flat.save(file := io.BytesIO(), "PNG")
    if file.tell() > _MODEL_BYTES:
        mime = "image/jpeg"
        flat.save(file := io.BytesIO(), "JPEG", quality=80)
    return {"mime": mime, "data": base64.urlsafe_b64encode(file.getvalue()).decode()}
