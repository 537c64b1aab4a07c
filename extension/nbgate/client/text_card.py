"""A card as plain text, for a terminal or for a notebook that cannot show the widget."""

import json
from datetime import datetime

from nbgate.core.choices import FileChoice
from nbgate.core.confirmation import Confirmation
from nbgate.core.enums import Risk
from nbgate.core.model import JsonObject
from nbgate.core.text import one_line, reveal

_RISKS = {
    Risk.L0: "only reads",
    Risk.L1: "changes the workspace",
    Risk.L2: "reaches outside, or its effect is unknown",
    Risk.L3: "destructive or far-reaching",
}


def argument_lines(arguments: JsonObject) -> list[str]:
    """Format each argument in full, indented so that no value can pass for nbgate's own text."""
    lines = []
    for name, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        first, *more = reveal(text).split("\n")
        shown = [f"  {one_line(name, 200)}:", *(f"    {line}" for line in (first, *more))]
        lines += shown if more else [f"{shown[0]} {first}"]
    return lines


def card_text(confirmation: Confirmation, *, samples: bool = False) -> str:
    """The card as plain text. Leave `samples` off in a notebook, whose outputs are saved."""
    c = confirmation
    diff = c.shown.text(samples=samples) if c.shown else c.diff
    lines = [one_line(c.summary, 300), *(f"! {one_line(warning, 500)}" for warning in c.warnings)]
    lines += argument_lines(c.arguments)
    lines += [f"  {line}" for line in reveal(diff).splitlines()]
    lines += filter(None, map(_choice_line, c.choices))
    lines += [f"  | {line}" for line in reveal(c.output).splitlines()]
    lines += [
        f"  A picture, which only the card can show: {one_line(p.caption, 200)}" for p in c.pictures
    ]
    risk = f"{_RISKS[c.risk_level].capitalize()}. Risk {c.risk_level}."
    lines.append(f"{risk} {one_line(c.reason, 1_000)}")
    if c.script:
        lines.append(f"From: {one_line(c.script, 500)}")
    lines += [one_line(note, 500) for note in c.notes]
    lines += c.review.lines() if c.review else []
    if c.rule:
        lines.append(f"Rule: {one_line(str(c.rule), 500)}")
    lines += [f"Remembering would allow: {one_line(p.label, 2_000)}" for p in c.permits]
    wider = (permit for offer in c.offers for permit in offer.permits)
    lines += [f"Remembering `{p.reach}` would allow: {one_line(p.label, 2_000)}" for p in wider]
    if c.reuse:
        lines.append(how_to_reuse(c))
    if c.choices:
        lines.append(f"To apply some files: jupyter nbgate approve {c.confirmation_id} --only PATH")
    lines.append(f"It expires at {local_time(c.expires_at)}.")
    return "\n".join(lines)


def _choice_line(choice: FileChoice) -> str:
    left = "" if choice.ticked else "It is left out unless you name it."
    said = " ".join(filter(None, (choice.warning, left, choice.note and f"({choice.note})")))
    name = ", ".join(choice.paths[:3]) or "A large group"
    return said and one_line(f"{name}{', ...' if choice.paths[3:] else ''}: {said}", 500)


def how_to_answer(confirmation: Confirmation) -> str:
    name = confirmation.confirmation_id
    return f"Answer with `jupyter nbgate approve {name}` or `jupyter nbgate reject {name}`."


def waiting_text(confirmation: Confirmation) -> str:
    return f"Waiting: {one_line(confirmation.summary, 100)}\n{how_to_answer(confirmation)}"


def how_to_reuse(confirmation: Confirmation) -> str:
    command = f"jupyter nbgate approve --reuse {confirmation.confirmation_id}"
    return f"{confirmation.reuse}, and run nothing: `{command}`"


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")
