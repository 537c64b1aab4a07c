"""Add what a sandboxed program reads to its call's read set."""

from collections.abc import Iterator
from contextlib import contextmanager

from nbgate.policy import Policy
from nbgate.sandbox import Process
from nbgate.tools.base import Context


@contextmanager
def traced(process: Process, context: Context, policy: Policy) -> Iterator[None]:
    """Record what the program reads until the block ends. A later block starts afresh."""
    trace = process.reads
    try:
        with context.reads.following(trace.so_far if trace else list):
            yield
    finally:
        if trace is None or not trace.is_complete:
            for folder in policy.folders:
                context.reads.tree(folder)
        if trace is not None:
            trace.clear()
