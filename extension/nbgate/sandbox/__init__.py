"""Runs a program with only the files and the network that its call was given."""

from nbgate.sandbox.base import Confinement, Sandbox
from nbgate.sandbox.launcher.wire import ForbiddenPattern, Leftover
from nbgate.sandbox.process import Process
from nbgate.sandbox.sandboxes import Sandboxes
from nbgate.sandbox.writes import OnWrite, Operation, Write, WriteReply

__all__ = [
    "Confinement",
    "ForbiddenPattern",
    "Leftover",
    "OnWrite",
    "Operation",
    "Process",
    "Sandbox",
    "Sandboxes",
    "Write",
    "WriteReply",
]
