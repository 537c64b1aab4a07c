"""Add what a sandboxed program reads to its call's read set."""

from collections.abc import Iterator
from contextlib import contextmanager

from nbgate.policy import Policy
from nbgate.sandbox import Process
from nbgate.tools.base import Context


@contextmanager
def traced(process: Process, context: Context, policy: Policy) -> Iterator[None]:
    """Record what the program reads until the block ends. A later block starts afresh."""
    if process.reads is None:
        for folder in policy.folders:
            context.reads.tree(folder)
        yield
        return
    try:
        with context.reads.following(process.reads.so_far):
            yield
    finally:
        process.reads.clear()
