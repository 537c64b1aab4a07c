"""The gate's side: pass values between a caller's files and a sandbox, without reading them."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from nbgate.core.call import Handover
from nbgate.core.errors import ToolError
from nbgate.values.files import PREFIX, is_sealed, nameless, seal

_CHUNK = 8 * 2**20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@contextmanager
def inputs(handover: Handover) -> Iterator[int | None]:
    """A descriptor through which a sandbox cannot change the caller's file. None for no inputs."""
    if handover.inputs_file is None:
        yield None
        return
    with ExitStack() as stack:
        source = _open(stack, handover.inputs_file, os.O_RDONLY)
        if not is_sealed(source):
            source, original = _closing(stack, nameless()), source
            _copy(original, source, os.fstat(original).st_size)
            seal(source)
        yield source


@contextmanager
def outputs(handover: Handover) -> Iterator[int | None]:
    """An empty file for a sandbox to fill. None if the caller takes no values, as over HTTP.

    Unless the block raises, what it then holds is copied to the caller's file, which the sandbox
    never sees.
    """
    if handover.outputs_file is None:
        yield None
        return
    with ExitStack() as stack:
        target = _open(stack, handover.outputs_file, os.O_WRONLY)
        source = _closing(stack, nameless())
        yield source
        size = os.fstat(source).st_size
        # A sparse file costs the sandbox nothing, but copying it would fill the memory.
        if size and os.lseek(source, 0, os.SEEK_HOLE) < size:
            raise ToolError("The call ran, but what it sent back is not a file of values.")
        if size > (limit := max_output()):
            raise ToolError(
                f"The call ran, but its values take {size / 2**20:,.0f} MiB, and at most "
                f"{limit / 2**20:,.0f} MiB can come back on this machine. Save them to a file."
            )
        _copy(source, target, size)


def has_outputs(handover: Handover) -> bool:
    """Whether a tool has filled the caller's file."""
    with suppress(OSError):
        return handover.outputs_file is not None and os.stat(handover.outputs_file).st_size > 0
    return False


def max_output() -> int:
    """A third of the memory, since the sandbox, its file and the caller each hold a copy."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError), open(path, "rb") as file:
            sizes.append(int(file.read()))
    return min(sizes) // 3


def _closing(stack: ExitStack, descriptor: int) -> int:
    stack.callback(os.close, descriptor)
    return descriptor


def _open(stack: ExitStack, path: str, flags: int) -> int:
    """Check the name first: a path in /proc can name another file once its owner closes it."""
    try:
        name = os.readlink(path) if os.path.islink(path) else path
        if os.path.basename(name).removeprefix("memfd:").startswith(PREFIX):
            descriptor = _closing(stack, os.open(path, flags | os.O_NONBLOCK))
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return descriptor
        why = "it is not a file of values"
    except OSError as error:
        why = error.strerror or "unknown error"
    raise ToolError(
        f"The gate cannot open the caller's values ({why}), so nothing ran. The caller must still "
        "be running, on the gate's machine and as the same user."
    )


def _copy(source: int, target: int, size: int) -> None:
    done = 0
    try:
        os.ftruncate(target, 0)
        while done < size and (step := _copy_some(source, target, done, size - done)):
            done += step
    except OSError as error:
        raise ToolError(f"The values could not be passed on: {error.strerror}.") from None


def _copy_some(source: int, target: int, offset: int, count: int) -> int:
    if sys.platform == "linux":
        return os.sendfile(target, source, offset, count)
    return os.write(target, os.pread(source, min(count, _CHUNK), offset))
