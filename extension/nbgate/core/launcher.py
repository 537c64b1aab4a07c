"""How the sandbox's own processes are told from the user's."""

LAUNCHER_MARK = "nbgate-launcher"
"""The last argument on the launcher's command line. Every sandboxed program descends from it."""
