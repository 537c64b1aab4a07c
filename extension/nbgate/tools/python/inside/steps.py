"""Work out which variables one call used and changed, and write them out for a later replay."""

import json
import os
import types
from collections.abc import Collection, Iterable
from typing import Any

from . import module_state, pickling
from .names import MODULE, StepNames
from .namespace import Namespace
from .own_modules import OwnModules, is_own
from .process_state import InterpreterState

TRAILER_BYTES = 8
"""The report's file holds blobs, then the report as JSON, then its length in this many bytes."""


class StepTracker:
    """Compares a namespace before and after one call."""

    def __init__(
        self,
        namespace: Namespace,
        modules: OwnModules,
        code: str,
        inputs: Iterable[str],
        outputs: Iterable[str],
        *,
        thorough: bool,
    ) -> None:
        """With `thorough`, as in a named run, every variable involved is fingerprinted."""
        self._namespace, self._thorough = namespace, thorough
        self._process = InterpreterState() if thorough else None
        self._code = StepNames(code, inputs)
        for name in outputs:
            self._code.read(name)
        namespace.refresh()
        usable = namespace.usable(self._code)
        self._modules = modules
        self._packages = [n.removeprefix(MODULE) for n in usable if n.startswith(MODULE)]
        self.outdated = modules.refresh(self._packages, self._code.imports)
        """The files of loaded modules that it uses, and that have changed since their import."""
        self.missing = {name: why for name in sorted(usable) if (why := namespace.gone.get(name))}
        """The variables that it may need, and that could not be restored."""
        entries = self._before = dict(namespace.entries)
        self._used = usable & entries.keys()
        self._writes = set(self._code.writes).union(*(entries[n].reach.writes for n in self._used))
        for name in self._used | namespace.sharing([entries[n].reach for n in self._used]):
            if entries[name].fingerprint is None and not entries[name].problem:
                namespace.measure(name, thorough=thorough)
        self._involved: set[str] = set()
        self._pickles: dict[str, pickling.Pickled | None] = {}

    def skip_saving(self) -> None:
        """Save nothing, and take only the fingerprints that are quick."""
        self._thorough = False

    def finish(
        self, blobs: "BlobWriter", given: list[str], watched: Iterable[str], *, succeeded: bool
    ) -> None:
        """Write the report. It has the fingerprints of `given` and `watched`, even if unused.

        Without a report, the gate assumes that the call used and changed every variable.
        """
        try:
            report = self._report(succeeded, [*given, *watched]) | {"given": given}
            if self._thorough:
                self._save(report, blobs)
            blobs.finish(report)
        except (Exception, KeyboardInterrupt):
            self._namespace.entries = {}
        finally:
            self._pickles = {}

    def _report(self, succeeded: bool, watched: Iterable[str]) -> dict[str, Any]:
        namespace, before = self._namespace, self._before
        fingerprints = {name: entry.fingerprint for name, entry in before.items()}
        rebound = namespace.refresh()
        present = namespace.entries.keys()
        certain = self._code.bound & present if succeeded else set()
        namespace.renew(certain - rebound)
        bound, deleted = (rebound | certain) & present, rebound - present
        # Still the same object, so it is not known whether their assignment was reached.
        unsure = (self._writes & present) - bound
        mutated = self._mutated((self._used | unsure) & present - bound, fingerprints)
        suspects = [before[name].reach for name in self._used & (bound | deleted | mutated)]
        sharing = namespace.sharing(suspects) - bound - self._used - unsure
        aliases = self._mutated(sharing, fingerprints)
        mutated |= aliases
        if self._thorough:
            # A replay sets these too, so it is right only while they come from the same data.
            self._used |= {name for name in aliases if fingerprints[name] and name != "_"}
        for name in bound:
            self._measure(name)
        self._widen(bound | mutated, mutated)
        self._involved = (bound | mutated | self._used | unsure) & present
        watched = present & set(watched)
        for name in watched - self._involved:
            if namespace.entries[name].fingerprint is None:
                self._measure(name)
        shown = self._involved | watched | sharing
        return {
            "before": {name: fingerprints[name] for name in self._used | unsure},
            "after": {name: namespace.entries[name].fingerprint for name in shown},
            "used": sorted(self._used),
            "unsure": sorted(unsure),
            "bound": sorted(bound),
            "mutated": sorted(mutated),
            "deleted": sorted(deleted),
            "standalone": self._standalone(bound),
            "modules": self._modules.dependencies(self._packages),
        }

    def _save(self, report: dict[str, Any], blobs: "BlobWriter") -> None:
        """Add the pickles of the variables involved, and of those that share objects with them."""
        namespace, groups = self._namespace, []
        assert self._process is not None
        for group in namespace.groups(self._involved):
            names, pickled = namespace.pickled(group, self._pickles)
            if pickled and blobs.add(pickled):
                has_class = namespace.has_class(names)
                groups.append({"names": names, "blobs": pickled.digests, "has_class": has_class})
                report["after"] |= {name: namespace.entries[name].fingerprint for name in names}
        stateful = [name for name, used in report["modules"].items() if used["has_state"]]
        for with_data in (True, False):
            held = module_state.saved(stateful, with_data=with_data)
            setup = pickling.dump(self._process.changes(self._code.imports, held))
            if is_saved := blobs.add(setup):
                break
        entries = ((name, namespace.entries[name]) for name in self._involved)
        report["saved"] = {
            "groups": groups,
            "setup": setup.digests if is_saved else [],
            "problems": {name: entry.problem for name, entry in entries if entry.problem},
            "spans": blobs.spans,
        }

    def _mutated(self, names: Iterable[str], fingerprints: dict[str, str | None]) -> set[str]:
        namespace, found = self._namespace, set()
        for name in names:
            old = namespace.entries[name]
            if old.reach.is_mutable or name in self._writes:
                namespace.renew([name])
                self._measure(name)
                new = namespace.entries[name]
                is_same = new.fingerprint is not None and new.fingerprint == fingerprints[name]
                if is_same or not (old.reach.is_mutable or new.fingerprint):
                    old.reach = old.reach if new.reach.is_partial else new.reach
                    namespace.entries[name] = old
                else:
                    found.add(name)
        return found

    def _measure(self, name: str) -> None:
        pickled = self._namespace.measure(name, thorough=self._thorough)
        if self._thorough:
            self._pickles[name] = pickled

    def _widen(self, changed: set[str], mutated: set[str]) -> None:
        entries = self._namespace.entries
        sources = [self._before[name].reach for name in self._used | mutated]
        self._namespace.widen(changed, [*sources, *(entries[name].reach for name in changed)])
        for reach in (entries[name].reach for name in changed):
            if reach.is_partial:
                reach.reads |= self._code.read_later

    def _standalone(self, bound: Collection[str]) -> dict[str, str]:
        """The imports, functions and constants, which do not depend on the rest of the call."""
        found = {}
        for name, (digest, module) in self._code.definitions().items():
            value = self._namespace.variables.get(name)
            if module:
                is_code = isinstance(value, types.ModuleType | types.FunctionType | type)
                is_alone = is_code or not is_own(module.partition(".")[0])
            else:
                is_alone = not getattr(value, "__dict__", None)
            if is_alone and name in bound:
                found[name] = digest
        return found


class BlobWriter:
    """Writes to the gate's file the parts of pickles that its store lacks, and then the report."""

    def __init__(self, file: int, stored: Iterable[str] = (), room: int = 0) -> None:
        self._file, self._stored, self._room, self._end = file, set(stored), room, 0
        self.spans: dict[str, tuple[int, int]] = {}

    def add(self, pickled: pickling.Pickled) -> bool:
        """False if there is no room."""
        parts = dict(zip(pickled.digests, pickled.parts, strict=True))
        new = {d: p for d, p in parts.items() if d not in self._stored and d not in self.spans}
        if self._end + sum(part.nbytes for part in new.values()) > self._room:
            return False
        try:
            for digest, part in new.items():
                self.spans[digest] = self._write(part)
        except OSError:
            return False
        return True

    def finish(self, report: dict[str, Any]) -> None:
        body = json.dumps(report).encode()
        self._write(memoryview(body + len(body).to_bytes(TRAILER_BYTES)))
        os.ftruncate(self._file, self._end)

    def _write(self, data: memoryview) -> tuple[int, int]:
        start, done = self._end, 0
        while done < data.nbytes:
            done += os.pwrite(self._file, data[done:], start + done)
        self._end += done
        return start, done
