"""Which folders hold Agent Skills. Tools and sandboxes may read them, wherever they lie."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nbgate.policy.paths import links_on_the_way, within

SKILL_FILE = "SKILL.md"
WORKSPACE_PLACES = (".agents/skills", ".claude/skills", "skills")
USER_PLACES = ("~/.agents/skills", "~/.claude/skills")


class SkillFolder(NamedTuple):
    """A folder that holds a skill, by its written path and its resolved path."""

    written: str
    resolved: str
    refusal: str | None
    """Why it must not be read, or None."""


def skill_folders(
    places: Iterable[str], in_workspace: Callable[[str], bool], home: str
) -> Iterator[SkillFolder]:
    """Yield each place that is itself a skill, or else the skills directly inside it."""
    for place in dict.fromkeys(places):
        for folder in filter(_is_skill, [place] if _is_skill(place) else _entries(place)):
            resolved, refusal = os.path.realpath(folder), None
            if within(home, resolved) and not in_workspace(resolved):
                refusal = "it holds the whole home folder"
            elif not in_workspace(resolved) and any(map(in_workspace, links_on_the_way(folder))):
                # A cloned repository or a program could have aimed the link at anything.
                refusal = f"a link leads out of the workspace; add {resolved} to [skills] folders"
            yield SkillFolder(folder, resolved, refusal)


def _is_skill(folder: str) -> bool:
    return os.path.isfile(f"{folder}/{SKILL_FILE}")


def _entries(place: str) -> list[str]:
    try:
        return [f"{place}/{name}" for name in sorted(os.listdir(place)) if name[0] != "."]
    except OSError:
        return []
