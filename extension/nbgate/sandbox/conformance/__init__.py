"""One suite for every backend. It tries only canary files, listeners and processes of its own."""

from nbgate.sandbox.conformance.suite import examine, require_confinement

__all__ = ["examine", "require_confinement"]
