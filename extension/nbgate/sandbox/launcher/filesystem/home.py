"""A private home for backends that cannot mount one over the real one."""

import dataclasses
import os

from ..job import SandboxJob
from .layout import Layout, within


def layout_with_home(job: SandboxJob) -> Layout:
    """Build the layout. If home is not visible, use a private `HOME` with links to what is."""
    writable = [*job.request.writable, job.scratch.home]
    layout = Layout(dataclasses.replace(job.request, writable=writable))
    home = job.env.get("HOME", "").rstrip("/")
    real = os.path.realpath(home)
    if not home or layout.access(real):
        return layout
    job.env["HOME"] = job.scratch.home
    for path in sorted({*layout.entries, *job.request.links}):
        top = home if within(path, home) else real
        if within(path, top) and not within(path, job.scratch.path):
            link = job.scratch.home + path[len(top) :]
            # A path below an earlier symlink is already reachable through it.
            if os.path.realpath(link) == link and not os.path.lexists(link):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(path, link)
    return layout
