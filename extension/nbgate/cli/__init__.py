"""`jupyter nbgate`. It works on the store and the policy files, and needs no server."""

import atexit
import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from nbgate.cli.parser import build_parser
from nbgate.core.errors import GateError
from nbgate.core.text import reveal


def main(argv: Sequence[str] | None = None) -> int:
    # Garbage collection during imports and at exit would take a third of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    options = build_parser().parse_args(argv)

    try:
        failed = _run(options)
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


def _run(options: Namespace) -> bool:
    # Imported late, so that --help, a mistyped command and a hub that starts a server wait less.
    if options.command.startswith("team_"):
        from nbgate.cli import team

        team.run(options)
        return False

    from nbgate.cli.commands import Commands
    from nbgate.gate.standalone import standalone_gate

    with closing(standalone_gate()) as gate:
        return bool(getattr(Commands(gate, options), options.command)())
