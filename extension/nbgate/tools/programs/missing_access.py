"""Work out which further paths a command would need in order to succeed."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from nbgate.policy.secret_files import is_env_name
from nbgate.sandbox import Confinement
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.error_paths import (
    access_to,
    error_output,
    paths_in,
    real_path,
    refusal_lines,
)
from nbgate.tools.programs.pump import ProgramExit

_MOST = 8
_WRITING = re.compile(
    r"cannot (create|touch|remove|move|overwrite)|for writing|non-existent directory", re.IGNORECASE
)
_RECURSIVE_COMMAND = re.compile(
    r"(?:\S*/)?(?:e?grep|rg|find|du|wc|cp|tar|zip|rsync|diff|fatal|error):"
)
_SCRATCH = (Path("/tmp"), Path("/var/tmp"))


def wanted(
    ending: ProgramExit,
    confinement: Confinement,
    plan_context: PlanContext,
    redirected: Sequence[Path],
) -> dict[str, list[str]]:
    """By argument. A redirect into the sandbox's own home folder fails too, though silently."""
    found = (
        list(_refused(ending, confinement, plan_context, redirected)) if ending.exit_code else []
    )
    found += [
        ("write", str(path))
        for path in redirected
        if access_to(path, confinement) == "outside" and path.parent not in _SCRATCH
        if path.parent.is_dir()
    ]
    wants: dict[str, list[str]] = {}
    for argument, path in list(dict.fromkeys(found))[:_MOST]:
        wants.setdefault(argument, []).append(path)
    return wants


def _needs_secret_file(line: str, path: Path, plan_context: PlanContext) -> bool:
    """Whether to ask for a credentials file that a program was refused.

    A command that goes through a whole folder only comes across it. Libraries look for `.env`
    whether or not they need it, so a call must ask for that one itself.
    """
    if _RECURSIVE_COMMAND.match(line) or is_env_name(path.name):
        return False
    return plan_context.policy.program_reading(str(path)).lends


def _refused(
    ending: ProgramExit,
    confinement: Confinement,
    plan_context: PlanContext,
    redirected: Sequence[Path],
) -> Iterator[tuple[str, str]]:
    for line, found in refusal_lines(error_output(ending)):
        # Of a source and a destination, the second is the likelier cause.
        for path in (real_path(text, confinement) for text in paths_in(line)[::-1]):
            access, is_there = access_to(path, confinement), os.path.lexists(path)
            writes = bool(found["write"] or _WRITING.search(line) or path in redirected)
            if (
                access == "readable"
                and plan_context.policy.in_workspace(str(path))
                and not found["absent"]
            ):
                yield "write", f"{plan_context.policy.root}/"
            elif (access == "outside" and is_there and not writes) or (
                access == "hidden" and not writes and _needs_secret_file(line, path, plan_context)
            ):
                yield "read", str(path)
            elif access == "outside" and (writes or found["denied"]) and path.parent.is_dir():
                # What is asked for is made beforehand, which only suits a file that is written.
                suits = not re.search("director|remove|move", line.partition(str(path))[0])
                is_file = is_there or path.suffix or path in redirected
                yield "write", str(path) if suits and is_file else f"{path.parent}/"
            else:
                continue
            break
