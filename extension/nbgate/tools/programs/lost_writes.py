"""Report writes that succeed in the sandbox, but go to folders that are thrown away with it."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from nbgate.sandbox import Confinement, Process
from nbgate.tools.formatting import listed, short
from nbgate.tools.programs.blocked_hints import MAX_HINTS
from nbgate.tools.programs.error_paths import access_to, real_path


class LostWrites:
    """What one call wrote outside the workspace, and probably meant to last.

    That is anything in the home folder but its dot-files, and the target of a redirect.
    """

    def __init__(
        self,
        process: Process,
        confinement: Confinement,
        display: Callable[[Path], str],
        redirected: Iterable[Path] = (),
    ) -> None:
        """Make it before the call's trace is cleared."""
        uses = process.reads.temporary() if process.reads else None
        written = {real_path(use.path, confinement) for use in uses or () if use.writes}
        home = os.path.realpath(confinement.env.get("HOME", "/nonexistent"))
        paths = {*redirected, *(path for path in written if path.is_relative_to(home))}
        lost = {path for path in paths if access_to(path, confinement) == "outside"}
        # A folder's name stands for the files in it.
        self._names = sorted(short(display(p)) for p in lost if lost.isdisjoint(p.parents))

    def for_model(self) -> list[str]:
        return [
            f"{name} is outside the workspace, so nothing written there was kept. To keep it, add "
            f"write={json.dumps([name], ensure_ascii=False)}."
            for name in self._names[:MAX_HINTS]
        ]

    def for_user(self) -> list[str]:
        if not self._names:
            return []
        return [f"What it wrote outside the workspace was not kept: {listed(self._names)}."]
