"""The skills that one caller has, as the disk and the policy are now."""

import os
from dataclasses import dataclass, field
from functools import lru_cache

from nbgate.changes.files.safe_open import open_file
from nbgate.core.call import Call
from nbgate.core.enums import Decision, Risk
from nbgate.core.tool import ToolSpec
from nbgate.policy import Policy
from nbgate.policy.skills import SKILL_FILE, SkillFolder
from nbgate.tools.formatting import short
from nbgate.tools.skills.manifest import Malformed, Manifest, read_manifest


@dataclass(frozen=True)
class Skill:
    """A folder with a usable `SKILL.md`."""

    name: str
    description: str
    folder: str
    """Resolved."""


@dataclass(frozen=True)
class Library:
    """The skills that were found, and notices about those that cannot be used."""

    skills: dict[str, Skill] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def library_of(policy: Policy, call: Call, spec: ToolSpec) -> Library:
    """Of two skills with one name, the first that is found wins."""
    library, seen = Library(), set()
    for folder in policy.skills:
        if folder.resolved in seen:
            continue
        shown = short(policy.display(f"{folder.written}/{SKILL_FILE}"))
        try:
            manifest = _manifest(policy, call, spec, folder)
        except (Malformed, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            library.notices.append(f"The skill {shown} is left out: {why}.")
            continue
        seen.add(folder.resolved)
        if manifest is None or not manifest.for_models:
            continue
        skill = Skill(manifest.name, manifest.description, folder.resolved)
        if (first := library.skills.setdefault(skill.name, skill)) is not skill:
            other = short(policy.display(first.folder))
            library.notices.append(f"The skill {shown} is left out: {other} has the same name.")
        library.notices.extend(f"The skill {shown} is flawed: {flaw}." for flaw in manifest.flaws)
    return library


def _manifest(policy: Policy, call: Call, spec: ToolSpec, folder: SkillFolder) -> Manifest | None:
    """None if policy keeps the file from a model."""
    if folder.refusal:
        raise Malformed(folder.refusal)
    written = f"{folder.written}/{SKILL_FILE}"
    if written.encode(errors="replace").decode() != written:
        raise Malformed("its path is not UTF-8")
    action = policy.reading(written)
    if action.risk is not Risk.L0:
        raise Malformed("it is a link that leads out of the skill; link the whole folder instead")
    # A path outside the workspace is visible only to a call that names it, which lifts ask rules.
    rules = policy.judge(call, spec, [action]).findings[0].rules
    whole = policy.judge(call, spec, []).findings[0].rules
    if any(rule.decision is Decision.ASK and rule not in whole for rule in rules):
        return None
    if not policy.visible(call, spec, [action])(written, action.subject):
        return None
    status = os.stat(action.subject)
    state = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _read(action.subject, os.path.basename(folder.written), state)


@lru_cache(maxsize=4_096)
def _read(path: str, folder_name: str, state: tuple[int, ...]) -> Manifest:
    with open_file(path) as file:
        return read_manifest(file, folder_name)
