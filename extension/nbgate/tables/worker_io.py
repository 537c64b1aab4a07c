"""The descriptors of a worker that `tools/programs/parser_sandbox.py` has started."""

import json
from typing import Any

TASKS, OUTPUT = 3, 4


def read_tasks() -> list[dict[str, Any]]:
    with open(TASKS, "rb") as file:
        return list(json.load(file))
