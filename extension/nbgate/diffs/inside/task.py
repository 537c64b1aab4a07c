"""What the gate asks the worker to compare."""

import os
from dataclasses import dataclass, field
from typing import Any

BEFORE, AFTER = 0, 1


@dataclass(frozen=True)
class Task:
    """One file, or one unit of several files, in two versions."""

    place: int
    name: str
    reader: str
    """The name of its comparer in the registry."""
    before: str | None = None
    after: str | None = None
    """The paths of a single file's versions. None where it does not exist."""
    most: int = 0
    """How many characters its text diff may have."""
    files: dict[str, list[str | None]] = field(default_factory=dict)
    """For a unit, the paths of both versions of each file, by its path inside the unit."""
    folder: str | None = None
    """The unit's real folder, if the files that do not change are needed too."""
    in_use: list[str] = field(default_factory=list)
    """The real files among `files` that an engine may have open, and that are read as copies."""
    same: list[tuple[int, int]] = field(default_factory=list)
    """The ranges of bytes that the two versions of a large file are known to share."""
    readable: list[str] = field(default_factory=list)
    rows: dict[str, Any] | None = None
    """If set, the worker lists these rows instead of summing up."""

    def path(self, name: str, side: int) -> str | None:
        """Where one version of a file of the unit is, if it exists."""
        if name in self.files:
            return self.files[name][side]
        is_inside = self.folder and not name.startswith("/") and ".." not in name.split("/")
        return path if is_inside and os.path.isfile(path := f"{self.folder}/{name}") else None

    def listing(self, folder: str, side: int) -> dict[str, str]:
        """The path of each file below a folder of the unit, by its path inside the unit."""
        names = {name for name in self.files if name.startswith(f"{folder}/")}
        for parent, _, files in os.walk(f"{self.folder}/{folder}") if self.folder else ():
            names.update(os.path.relpath(f"{parent}/{name}", self.folder) for name in files)
        return {name: path for name in sorted(names) if (path := self.path(name, side))}
