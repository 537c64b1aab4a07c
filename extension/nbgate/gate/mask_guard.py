"""Keep a mask from being written in place of the value that it stands for.

A model sees only masks, so it can copy one into a file, a query or a message. Such a call is
refused.
"""

import json
import os

from nbgate.changes.files.safe_open import open_file
from nbgate.changes.files.view import WorkspaceView
from nbgate.core.action import ActionKind
from nbgate.core.call import Call
from nbgate.core.enums import Decision
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.tool import ToolSpec
from nbgate.core.verdict import Verdict
from nbgate.gate.secret_masking import Scrubber
from nbgate.masking.spans import MASK

_MAX_COMPARED = 64 * 2**20
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")
_ADVICE = (
    "To change a file, use edit_file on the text beside it. To use the value, have a program take "
    "it from where it is, and pick rows by another column."
)


def check_arguments(call: Call, spec: ToolSpec) -> None:
    """Raise if a tool that could save a mask, or compute with one, is given one."""
    if not (spec.effect.changes_things or spec.traits.starts_program):
        return
    if mask := MASK.search(json.dumps(call.arguments, ensure_ascii=False)):
        raise GateError(
            ErrorCode.INVALID_ARGUMENTS,
            f"The arguments hold {mask[0]}, which is only a mask for a value that is kept from "
            f"you. Nothing ran, since the mask would be taken for the value. {_ADVICE}",
        )


def sparing_secrets(
    verdict: Verdict, call: Call, scrubber: Scrubber, view: WorkspaceView
) -> Verdict:
    """Deny a write to a file that holds the value of a `${NAME}` in the call's arguments.

    Unlike the other masks, `${NAME}` has honest uses, as in a shell command.
    """
    writes = [f for f in verdict.findings if f.action.kind is ActionKind.WRITE]
    if not (writes and scrubber.named) or verdict.decision is Decision.DENY:
        return verdict
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    used = {value: mask for value, mask in scrubber.named.items() if mask in arguments}
    for finding in writes if used else ():
        content = _content(view.locate(finding.action.subject))
        for value, mask in used.items():
            if any(value.encode(codec, "replace") in content for codec in _ENCODINGS):
                return verdict.denying(
                    finding,
                    f"the file holds a secret that is shown as {mask}, and this call could put "
                    f"that mask in its place. {_ADVICE}",
                )
    return verdict


def _content(path: str) -> bytes:
    try:
        if not os.path.isfile(path):
            return b""
        with open_file(path) as file:
            return file.read(_MAX_COMPARED)
    except OSError:
        return b""
