"""Policy: read the policy files, merge their layers, judge calls and compute sandbox bounds."""

from nbgate.policy.confining.bounds import Bounds, Writes
from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.layers.files import FileChange
from nbgate.policy.locations import Places
from nbgate.policy.policies import Policies
from nbgate.policy.policy import Policy

__all__ = [
    "FILE_NAME",
    "Bounds",
    "FileChange",
    "Places",
    "Policies",
    "Policy",
    "Writes",
]
