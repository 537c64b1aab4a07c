"""How to distinguish the sandbox's own processes from the user's."""

LAUNCHER_MARK = "nbgate-launcher"
"""The last argument on the launcher's command line. Every sandboxed program descends from it."""
