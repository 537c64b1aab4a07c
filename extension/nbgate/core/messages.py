"""Sentences that more than one package puts into a result or onto a card."""

import json

from nbgate.core.model import JsonObject
from nbgate.core.text import shortened

APPLIED = "Applied:"
NOT_APPLIED = "NOT applied, so these files are as they were:"
LASTS = "Approval lasts for this run: "


def edit_of(arguments: JsonObject) -> str:
    given = shortened(json.dumps(arguments, ensure_ascii=False), 1_000)
    return f"The user changed the arguments to: {given}"
