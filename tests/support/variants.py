"""For `--quick`: pick one of a test's runs on each sandbox, way of staging, store or kernel.

The one that is kept depends on the test's name alone, so each variant keeps a share of the tests.
"""

import zlib
from collections import defaultdict

from tests.support.workspace_harness import WAYS

VARIANTS = {
    "bubblewrap",
    "landlock",
    *WAYS,
    "sqlite",
    "postgresql",
    "team",
    "python3",
    "ipykernel6",
}


def repeats(items):
    """The runs that are not kept."""
    groups = defaultdict(list)
    for item in items:
        if hasattr(item, "callspec") and not item.get_closest_marker("every_variant"):
            others = [id(value) for value in item.callspec.params.values() if not _varies(value)]
            groups[item.path, item.originalname, *others].append(item)
    for (_, name, *_), group in groups.items():
        del group[zlib.crc32(name.encode()) % len(group)]
        yield from group


def _varies(value):
    return isinstance(value, str) and value in VARIANTS
