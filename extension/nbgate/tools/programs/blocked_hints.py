"""Tell from a program's error messages what the sandbox blocked, and what would allow it."""

import json
import os
import re
import shlex
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from nbgate.changes.entries import Form
from nbgate.changes.files.nofollow import look
from nbgate.core.action import ActionKind
from nbgate.core.enums import Decision
from nbgate.policy.paths import MAX_LENGTH
from nbgate.policy.protection import GIT_CONTROL_NAME
from nbgate.sandbox import Confinement
from nbgate.sandbox.launcher.wire import REFUSED
from nbgate.tools.base import PlanContext
from nbgate.tools.formatting import short
from nbgate.tools.programs.error_paths import (
    access_to,
    error_output,
    paths_in,
    real_path,
    refusal_lines,
)
from nbgate.tools.programs.pump import ProgramExit

MAX_HINTS = 4
_NETWORK = re.compile(
    r"could not resolve (host|proxy)|unable to resolve host|failure in name resolution"
    r"|name or service not known|network is unreachable|connection refused|couldn't connect"
    r"|could not connect to server|EAI_AGAIN|ENETUNREACH|dns error",
    re.IGNORECASE,
)
_GPU = re.compile(
    r"no (cuda|nvidia|gpu).{0,30}(available|detected|found|driver)|found no nvidia driver"
    r"|nvidia-smi( has failed|: command not found)|cuda_?error_?(no_?device|insufficient_?driver)"
    r"|failed to initialize nvml|libcuda\.so|cuda (driver|is not available)|no hip gpus",
    re.IGNORECASE,
)
_GIT_CONTROL = re.compile(rf"(?<![^/]){GIT_CONTROL_NAME}(/|$)")
_GIT_CANNOT_OPEN = 'error: open("'
_PACKAGES = re.compile(r"/(site|dist)-packages(/|$)")
_CREDENTIALS = re.compile(
    r"NoCredentialsError|unable to locate credentials|DefaultCredentialsError", re.IGNORECASE
)
_FORBIDDEN_NAME = re.compile(rf'{REFUSED} ("(?:[^"\\]|\\.)*"): (.{{1,1000}})')


def blocked(
    ending: ProgramExit, confinement: Confinement, plan_context: PlanContext, refused: bool = False
) -> list[str]:
    """Sentences for the model. `refused` says that the proxy has told why a connection failed."""
    output = error_output(ending)
    about = (
        *_about_forbidden_names(output, plan_context.policy.display),
        *_about_paths(output, confinement, plan_context),
    )
    hints = list(dict.fromkeys(about))[:MAX_HINTS]
    if _NETWORK.search(output) and not refused:
        hints.append(
            "The sandbox has no network but the HTTP proxy in $HTTPS_PROXY: no DNS, UDP or direct "
            "connections. Have the program use that proxy, or use `fetch` or `sql`."
        )
    if _CREDENTIALS.search(output):
        hints.append(
            "The sandbox has none of the user's credentials, but for the profiles that the call "
            "names in `credentials`. The user defines them as [credentials.NAME] in nbgate.toml."
        )
    if not confinement.gpu and _GPU.search(output):
        hints.append(
            "The sandbox has no GPU. The user can give it one with `gpu = true` under "
            "`[sandbox]` in nbgate.toml."
        )
    if confinement.memory_mb and (ending.exit_code == 137 or "MemoryError" in output):
        hints.append(
            f"It may have run into the sandbox's limit of {confinement.memory_mb:,} MB, which is "
            "`memory_mb` under `[sandbox]` in nbgate.toml."
        )
    return hints


def _about_forbidden_names(output: str, display: Callable[[Path], str]) -> Iterator[str]:
    """The sandbox itself prints these to stderr, so they show even if the program hides them."""
    for quoted, why in _FORBIDDEN_NAME.findall(output):
        with suppress(ValueError):
            name = short(display(Path(json.loads(quoted))))
            yield f"The sandbox did not let it write {name}: {why}"


def _about_paths(output: str, confinement: Confinement, plan_context: PlanContext) -> Iterator[str]:
    display = plan_context.policy.display
    for line, found in refusal_lines(output):
        # Of a source and a destination, the second is the likelier cause.
        paths = [real_path(text, confinement) for text in paths_in(line)[::-1]]
        if "busy" in found[0]:
            paths += [path / ".git/config" for path in paths if os.path.isdir(path / ".git")]
            paths += [p for path in paths for p in _guarded_in(path, confinement)]
        hints = (_hint(access_to(path, confinement), path, plan_context, found) for path in paths)
        if hint := next(filter(None, hints), None):
            yield hint
        elif found["absent"] and (linked := _behind_outside_links(paths_in(line), confinement)):
            name = short(display(linked[0]))
            yield f"The sandbox lacks the link, outside the workspace, to {name}. Use that name."
        elif found["denied"] and (
            new := [p for p in paths if _is_new_program(p, confinement, plan_context)]
        ):
            yield (
                f"If {short(display(new[0]))} was made in this call, this sandbox can start it "
                "only from the next call. A script runs at once as `bash FILE` or `python FILE`."
            )


def _guarded_in(folder: Path, confinement: Confinement) -> Iterator[Path]:
    """A folder that holds one of these cannot be renamed."""
    guarded = (*confinement.hidden, *confinement.read_only)
    return (path for path in guarded if folder in path.parents and os.path.lexists(path))


def _behind_outside_links(texts: list[str], confinement: Confinement) -> list[Path]:
    outside = (t for t in texts if access_to(confinement.cwd / t, confinement) == "outside")
    real = (real_path(text, confinement) for text in outside)
    return [p for p in real if os.path.exists(p) and access_to(p, confinement) == "writable"]


def _is_new_program(path: Path, confinement: Confinement, plan_context: PlanContext) -> bool:
    """Landlock cannot grant a new file in a folder that has a hidden path below it."""
    if str(path) in plan_context.change_set.direct.refused:
        return False  # The error is that of the refused write.
    staged = (entry.after for entry in plan_context.change_set.staged if entry.path == str(path))
    with suppress(OSError, ValueError):
        if access_to(path, confinement) == "writable":
            node = next(staged, None) or look(str(path))
            return node is not None and node.form is Form.FILE and bool(node.mode & stat.S_IXUSR)
    return False


def _how_to_request(plan_context: PlanContext, kind: ActionKind, path: Path) -> str:
    """The rule that bars a path, and the argument that would ask for it if that can help."""
    policy = plan_context.policy
    asking = policy.program_reading if kind is ActionKind.READ else policy.writing
    action = asking(str(path)[:MAX_LENGTH])
    verdict = policy.judge(plan_context.call, plan_context.spec, [action])
    if verdict.decision is Decision.DENY:
        return verdict.reason
    argument = json.dumps([short(policy.display(path))], ensure_ascii=False)
    return f"To ask for it, call again with {kind}={argument}."


def _hint(access: str, path: Path, plan_context: PlanContext, refusal: re.Match[str]) -> str | None:
    name = short(plan_context.policy.display(path))
    argument = json.dumps([name], ensure_ascii=False)
    if access == "hidden":
        lent = " If a profile lends it, name that in `credentials`."
        lent = lent if plan_context.policy.credentials else ""
        how_to_request = _how_to_request(plan_context, ActionKind.READ, path)
        if refusal.string.startswith(_GIT_CANNOT_OPEN):
            how_to_request += f" git works without it if you add `-- {shlex.quote(f':!{name}')}`."
        return f"Policy hides {name} from the sandbox. {how_to_request}{lent}"
    if access in ("readable", "read_only") and _PACKAGES.search(name) and not refusal["absent"]:
        return (
            "The kernel's Python environment is read-only. To change it, run a plain `pip install` "
            "or `pip uninstall` as a `shell` call of its own."
        )
    if access == "read_only" and not refusal["absent"] and (git := _GIT_CONTROL.search(name)):
        return (
            f"The hooks and config in {name[: git.start()]}.git are protected, so only the user "
            "can change them, or move or remove that repository."
        )
    if access == "read_only" and not refusal["absent"]:
        how_to_request = _how_to_request(plan_context, ActionKind.WRITE, path)
        return f"Policy keeps {name} read-only. {how_to_request}"
    if access in ("readable", "outside") and refusal["write"]:
        return f"The sandbox cannot write to {name}. To ask for that, add write={argument}."
    if access == "outside":
        return (
            f"{name} is outside the workspace, so the sandbox does not show it. To ask for it, "
            f"add read={argument}, or write={argument} to make or change it."
        )
    return None
