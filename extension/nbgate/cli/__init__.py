"""`jupyter nbgate`. It works on the store and the policy files, and needs no server."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import closing

from nbgate.cli.parser import build_parser
from nbgate.core.errors import GateError


def main(argv: Sequence[str] | None = None) -> int:
    # Collecting while the gate is imported, and at exit, is a third of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    options = build_parser().parse_args(argv)

    # Imported late, so that --help and a mistyped command answer at once.
    from nbgate.cli import team
    from nbgate.cli.commands import Commands
    from nbgate.core.text import reveal
    from nbgate.gate.standalone import standalone_gate

    try:
        if options.command.startswith("team_"):
            team.run(options)
            return 0
        with closing(standalone_gate()) as gate:
            failed = getattr(Commands(gate, options), options.command)()
            sys.stdout.flush()
            return 1 if failed else 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (GateError, OSError) as error:
        print(f"nbgate: {reveal(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
