"""Have the sandbox turn an image file into a picture, for `read_file`."""

from pydantic import ValidationError

from nbgate.core.errors import GateError
from nbgate.core.exhibit import Picture
from nbgate.core.image import Image, mime_of
from nbgate.core.model import Frozen
from nbgate.core.text import one_line
from nbgate.tools.base import Context
from nbgate.tools.files.target import Target
from nbgate.tools.programs.parser_sandbox import run_worker

_WORKER = "nbgate.tools.files.image_worker"
_MAX_ERROR = 300


class _Drawn(Frozen):
    image: Image | None = None
    width: int = 0
    height: int = 0
    error: str = ""


def show_image(target: Target, context: Context, about: str) -> str:
    """Returns what the model is told. `about` gives the file's type and size."""
    drawn = _drawn(target, context)
    if drawn.image is None or mime_of(drawn.image.data) != drawn.image.mime:
        why = one_line(drawn.error or "its parser gave no valid answer", _MAX_ERROR)
        return f"{target.name} is a binary file ({about}). It is not shown, since {why}."
    caption = f"{target.name} is an image of {drawn.width:,} by {drawn.height:,} pixels ({about})."
    context.show(Picture(mime=drawn.image.mime, data=drawn.image.data, caption=caption))
    return caption


def _drawn(target: Target, context: Context) -> _Drawn:
    plan_context, task = target.plan_context, {"before": None, "after": target.located}
    seconds = plan_context.policy.sandbox.timeout_seconds
    try:
        lines, why = run_worker(_WORKER, [task], plan_context, context.cancellation, seconds)
    except GateError:
        return _Drawn(error="images are decoded only in a sandbox, and none works here")
    try:
        return _Drawn.model_validate_json(b"".join(lines))
    except ValidationError:
        return _Drawn(error=why)
