"""Work out what a `python` call's output has to do with the private columns."""

import os
from collections.abc import Callable, Sequence

from nbgate.gate.privacy.private_data import PrivateData
from nbgate.masking.code_flow import traced
from nbgate.masking.expression_flow import Columns
from nbgate.masking.printed_lines import Printed, PrintedLines
from nbgate.tools.base import PlanContext, PrintedText


def follow_code(
    data: PrivateData,
    context: PlanContext,
    pieces: Sequence[PrintedText],
    is_private_file: Callable[[str], bool],
    *,
    finished: bool,
) -> PrintedLines:
    """It also notes the variables and the columns that the call has computed from private ones."""
    call, rules = context.call, [rule for rule in data.rules if not rule.asks]

    def is_public_file(name: str) -> bool:
        path = os.path.join(call.caller.cwd, name)
        return os.path.isfile(path) and not is_private_file(path)

    with data.lock:
        scope = data.scope_of(call.caller.id)
        for name in context.handover.inputs:
            scope.flows.pop(name, None)
        columns = Columns(
            lambda name: any(name.strip() in rule.columns for rule in rules),
            data.public,
            dict(data.computed),
            is_public_file,
        )
        lines = traced(str(call.arguments.get("code", "")), scope, columns, finished=finished)
        data.computed = columns.computed
    return PrintedLines(Printed(lines.get(line), text, is_table) for line, text, is_table in pieces)
