"""`load_skill`: a skill's instructions, or one of its files."""

import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice

from pydantic import Field

from nbgate.core.arguments import invalid
from nbgate.core.enums import Effect, Risk
from nbgate.core.model import JsonObject
from nbgate.core.text import one_line
from nbgate.core.tool import ToolSource, ToolSpec
from nbgate.policy.paths import within
from nbgate.policy.skills import SKILL_FILE
from nbgate.tools.base import Arguments, Builtin, Context, Outcome, PathText, Plan, PlanContext
from nbgate.tools.files.read import ReadFile, ReadFileArguments
from nbgate.tools.formatting import short, with_notes
from nbgate.tools.skills.library import Library, Skill

MAX_FILES = 60
MAX_CATALOGUE = 30_000
"""The characters that all the skills' descriptions share."""

_SKIPPED = ("__pycache__", "node_modules")


class LoadSkillArguments(Arguments):
    name: str
    """The skill."""
    path: PathText | None = None
    """A file of the skill, from its folder. Leave it out to get the instructions."""
    offset: int | None = Field(default=None, ge=0, le=10**15)
    """The number of the first line to give, to go on with a long file."""


class LoadSkill(Builtin[LoadSkillArguments]):
    """Load a skill's instructions, or a file that they refer to. When a task fits one of the skills
    below, load it before you start."""

    name = "load_skill"
    risk = Risk.L0
    effect = Effect.READ
    main_argument = "name"
    model = LoadSkillArguments

    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library
        skills, schema = library.skills.values(), self.spec.input_schema
        room = max(MAX_CATALOGUE // max(len(skills), 1), 80)
        lines = [f"- {skill.name}: {one_line(skill.description, room)}" for skill in skills]
        schema["properties"]["name"]["enum"] = list(library.skills)
        description = "\n".join((self.spec.description, *lines))
        self.spec = self.spec.model_copy(
            update={"description": description, "source": ToolSource.SKILL}
        )

    def validate(self, arguments: JsonObject) -> None:
        super().validate(arguments)
        if arguments["name"] not in self._library.skills:
            known = ", ".join(self._library.skills)
            problem = f"`name`: there is no skill {arguments['name'][:80]!r}"
            about = [n for n in self._library.notices if f"/{arguments['name']}/" in n]
            raise invalid([problem, *(n.rstrip(".") for n in about), f"choose from {known}"])

    def plan_with(self, arguments: LoadSkillArguments, plan_context: PlanContext) -> Plan:
        return _LoadPlan(self._library.skills[arguments.name], arguments, plan_context)


@cache
def bare_spec() -> ToolSpec:
    """For asking policy which skills there may be."""
    return LoadSkill(Library()).spec


class _LoadPlan(Plan):
    def __init__(
        self, skill: Skill, arguments: LoadSkillArguments, plan_context: PlanContext
    ) -> None:
        path = os.path.join(skill.folder, arguments.path or SKILL_FILE)
        if not within(os.path.normpath(path), skill.folder):
            raise invalid([f"`path` must lie in the folder of the skill {skill.name}"])
        read = ReadFileArguments.model_construct(path=path, offset=arguments.offset, limit=None)
        self._reading = _READ_FILE.plan_with(read, plan_context)
        self._skill, self._plan_context = skill, plan_context
        self._is_start = arguments.path is None and (arguments.offset or 1) == 1
        self.actions = self._reading.actions
        part = f"{short(arguments.path)} of " if arguments.path else ""
        self.summary = f"Load {part}the skill {skill.name}"

    def run(self, context: Context) -> Outcome:
        outcome = self._reading.run(context)
        if not self._is_start:
            return outcome
        return replace(outcome, text=with_notes(outcome.text, self._notes()))

    def _notes(self) -> Iterator[str]:
        plan_context, folder = self._plan_context, self._skill.folder
        yield f"This skill's folder is {shlex.quote(folder)}, and its relative paths start there."
        visible = plan_context.policy.visible(
            plan_context.call, plan_context.spec, [plan_context.policy.reading(folder)]
        )
        if files := list(islice(_files(folder, visible), MAX_FILES + 1)):
            more = ", and more" if len(files) > MAX_FILES else ""
            yield f"Its other files are: {', '.join(files[:MAX_FILES])}{more}."
            yield "Read one with load_skill and `path`. Run a script with shell, by its full path."


_READ_FILE = ReadFile()


def _files(folder: str, visible: Callable[[str, str], bool]) -> Iterator[str]:
    def shown(parent: str, names: list[str]) -> list[str]:
        paths = {name: f"{parent}/{name}" for name in sorted(names) if name[0] != "."}
        return [name for name, path in paths.items() if visible(path, os.path.realpath(path))]

    for parent, below, names in os.walk(folder):
        below[:] = [name for name in shown(parent, below) if name not in _SKIPPED]
        paths = (os.path.relpath(f"{parent}/{name}", folder) for name in shown(parent, names))
        yield from (short(path) for path in paths if path != SKILL_FILE)
