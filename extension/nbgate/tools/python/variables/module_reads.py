"""The reads behind the modules that a worker has loaded. A second import reads nothing."""

from collections.abc import Mapping

from nbgate.core.reads import Read, ReadKind, ReadSet
from nbgate.tools.python.variables.report import UsedPackage


class ModuleReads:
    """For each of the user's packages, its files. If it holds data, also all that it was given."""

    def __init__(self) -> None:
        self._known: dict[str, dict[tuple[str, ReadKind], Read]] = {}

    def use(self, packages: Mapping[str, UsedPackage], own: ReadSet, passed: ReadSet) -> ReadSet:
        """What a call inherits from these. It read `own` itself, and its variables had `passed`."""
        found = set[Read]()
        for name, package in packages.items():
            files, known = set(package.files), self._known.setdefault(name, {})
            # Only the latest version counts, or a step would stay stale however often it ran.
            for read in (*passed, *own) if package.has_state else own:
                is_data = package.has_state and read.kind is not ReadKind.STATUS
                if is_data or read.path in files or read.kind is ReadKind.TREE:
                    known[read.path, read.kind] = read
            found.update(known.values())
        return frozenset(found)
