"""Check which files an approval picks, against the checkboxes of its card."""

import posixpath

from nbgate.core.choices import FOLDER_ALONE, names_for
from nbgate.core.confirmation import Answer, Question
from nbgate.core.errors import ErrorCode, GateError
from nbgate.tools.formatting import backslashed, listed, short


def checked_selection(question: Question, answer: Answer) -> tuple[str, ...] | None:
    """The answer's `only`, spelt as the card spells its paths. Raises `GateError`."""
    choices, only = question.choices, answer.only
    if only is None and all(choice.ticked for choice in choices):
        return None
    if not choices:
        raise _refused("This card has no files to choose from. Approve or reject all of it.")
    if answer.remember is not None:
        raise _refused("An approval of some files cannot be remembered. Leave out one of the two.")
    if only is None:
        only = tuple(path for choice in choices if choice.ticked for path in choice.paths)
    if not only:
        raise _refused("No file is chosen. Choose at least one, or reject it.")
    offered = [path for choice in choices for path in choice.paths]
    known = {name for path in offered for name in names_for(path)}
    names = [_normalized(path, question.workspace, known) for path in only]
    for given, name in zip(only, names, strict=True):
        if name not in known:
            raise _refused(
                f"This card offers no change at {short(given) or 'an empty path'}. Its paths "
                f"start from {short(question.workspace)}: {listed(offered, 10)}."
            )
    return tuple(dict.fromkeys(names))


def _normalized(path: str, workspace: str, known: set[str]) -> str:
    if path in known:
        return path
    name = backslashed(posixpath.normpath(path).removeprefix(f"{workspace}/"))
    return name + FOLDER_ALONE if path.endswith(FOLDER_ALONE) else name


def _refused(message: str) -> GateError:
    return GateError(ErrorCode.INVALID_ARGUMENTS, message)
