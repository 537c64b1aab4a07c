"""Policy: read the files, merge their layers, judge calls and bound sandboxes."""

from nbgate.policy.bounds import Bounds
from nbgate.policy.document import FILE_NAME
from nbgate.policy.files import FileChange
from nbgate.policy.places import Places, find_workspace
from nbgate.policy.policies import Policies
from nbgate.policy.policy import Policy

__all__ = ["FILE_NAME", "Bounds", "FileChange", "Places", "Policies", "Policy", "find_workspace"]
