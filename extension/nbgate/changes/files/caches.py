"""The caches that programs write while they only read."""

import re

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
_CACHE = re.compile(f"/(?:{'|'.join(map(re.escape, _CACHES))})(?:/|\\Z)")


def is_cache(path: str) -> bool:
    return _CACHE.search(path) is not None
