"""Keep a running call's variables and value, so that its replay can give them back."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import IO

from nbgate.core.call import Handover
from nbgate.core.errors import GateError, ToolError
from nbgate.core.reads import ReadSet
from nbgate.core.snapshot import Snapshot, TemporarySnapshot, VariableSnapshot
from nbgate.gate.call.call_state import CallState
from nbgate.journal.snapshots import SnapshotStore
from nbgate.tools.base import NotKept
from nbgate.values import transfer

_CHUNK = 8 * 2**20


class CallKeeper:
    """Builds the snapshot of one call of a named run: a `tools.base.SnapshotWriter`."""

    def __init__(self, store: SnapshotStore, state: CallState) -> None:
        self._store, self._state = store, state
        self.inputs = state.place.inputs
        self._snapshot = Snapshot()

    def room(self) -> int:
        return self._store.room()

    def scratch(self) -> IO[bytes]:
        return self._store.scratch()

    def renew(self, digest: str) -> int | None:
        return self._store.renew(digest)

    def reads(self) -> ReadSet:
        return self._state.reads.with_digests()

    def put(self, file: int, start: int, size: int) -> str:
        try:
            return self._store.put(partial(self._chunks, file, start, size))
        except OSError as error:
            raise NotKept(f"the store could not be written ({error.strerror})") from None

    def keep_variables(self, variables: VariableSnapshot) -> None:
        variables = variables.with_reads_encoded()
        texts = {"lost": variables.lost, "reads": variables.reads}
        variables = variables.model_copy(update=self._state.scrubber.clean(texts))
        self._snapshot = self._snapshot.model_copy(update={"variables": variables})

    def keep_temporary(self, files: TemporarySnapshot) -> None:
        """A name that holds a secret is left out."""
        text = self._state.scrubber.text
        used = {name: file for name, file in files.used.items() if text(name) == name}
        left = {name: file for name, file in files.left.items() if text(name) == name}
        files = files.model_copy(update={"used": used, "left": left})
        self._snapshot = self._snapshot.model_copy(update={"temporary": files})

    def keep_value(self, path: str, outputs: tuple[str, ...] = ()) -> None:
        """Keep the caller's file of values, if it can be kept."""
        with (
            suppress(NotKept, OSError, ToolError),
            transfer.inputs(Handover(inputs_file=path)) as file,
        ):
            if file is not None and (size := os.fstat(file).st_size) <= self.room():
                update = {"value": self.put(file, 0, size), "outputs": outputs}
                self._snapshot = self._snapshot.model_copy(update=update)

    def keep_returned(self, value: object) -> None:
        """Keep a function's value as a file, since its record will lack it if it is private."""
        from nbgate.values.caller_side import pack_returned

        if file := pack_returned(value):
            with closing(file):
                self.keep_value(file.path)

    def commit(self) -> str:
        """Store the snapshot. Returns the file of the value, or nothing if that was not kept."""
        snapshot = self._snapshot
        with suppress(GateError, OSError):
            if not snapshot.is_empty:
                self._store.attach(self._state.record.key, snapshot)
                return str(self._store.path(snapshot.value)) if snapshot.value else ""
        return ""

    def _chunks(self, file: int, start: int, size: int) -> Iterator[bytes]:
        secrets = [os.fsencode(value) for value in self._state.scrubber.values]
        overlap, tail = max(map(len, secrets), default=0), b""
        for offset in range(start, start + size, _CHUNK):
            chunk = os.pread(file, min(_CHUNK, start + size - offset), offset)
            seam = tail + chunk[:overlap]
            if any(secret in chunk or secret in seam for secret in secrets):
                raise NotKept("it holds a secret")
            tail = chunk[len(chunk) - overlap :]
            yield chunk
