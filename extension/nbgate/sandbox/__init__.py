"""Runs a program with only the files and the network that its call was given."""

from nbgate.sandbox.base import Confinement, Sandbox
from nbgate.sandbox.launcher.wire import Bar, Leftover
from nbgate.sandbox.process import Process
from nbgate.sandbox.sandboxes import Sandboxes
from nbgate.sandbox.writes import OnWrite, Operation, Reply, Write

__all__ = [
    "Bar",
    "Confinement",
    "Leftover",
    "OnWrite",
    "Operation",
    "Process",
    "Reply",
    "Sandbox",
    "Sandboxes",
    "Write",
]
