"""Collect the secrets in hidden files, so that they can be masked wherever else they turn up."""

import os
from collections.abc import Iterator
from itertools import islice

from nbgate.policy.compiled import CompiledPolicy
from nbgate.policy.confining.guarded import MAX_OUTSIDE_FOLDERS, query_for
from nbgate.policy.confining.search import Searches
from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.paths import is_there
from nbgate.policy.protection import is_environment
from nbgate.policy.secret_files import secrets_at
from nbgate.policy.secrets import Secret
from nbgate.policy.workspace import Workspace

MAX_FILES = 1_000
"""The most files with secrets whose values are masked."""

# The credential files in each hidden folder of the home folder. The rest are caches and logs.
_INSIDE = {
    ".ssh": ("id_rsa", "id_ecdsa", "id_ed25519"),
    ".aws": ("credentials", "config"),
    ".kube": ("config",),
    ".docker": ("config.json",),
    ".dbt": ("profiles.yml",),
    ".kaggle": ("kaggle.json", "access_token"),
    "kaggle": ("kaggle.json",),
    ".huggingface": ("token",),
    ".snowflake": ("config.toml", "connections.toml"),
    "gcloud": ("application_default_credentials.json",),
    "rclone": ("rclone.conf",),
    "gh": ("hosts.yml",),
}


def hidden_secrets(
    compiled: CompiledPolicy, workspace: Workspace, searches: Searches
) -> tuple[Secret, ...]:
    files = dict.fromkeys(_files(compiled, workspace, searches))
    found = islice(filter(None, map(secrets_at, files)), MAX_FILES)
    return tuple(secret for secrets in found for secret in secrets)


def _files(compiled: CompiledPolicy, workspace: Workspace, searches: Searches) -> Iterator[str]:
    protection = compiled.protection
    for path in filter(is_there, protection.may_hold_secrets):
        yield path
        yield from (f"{path}/{name}" for name in _INSIDE.get(os.path.basename(path), ()))
    for folder in workspace.folders:
        most = None if folder == workspace.root else MAX_OUTSIDE_FOLDERS
        # Nearest first, in case there are too many.
        for path in sorted(searches.recent(query_for(workspace, folder, None, most)), key=len):
            if not path.endswith(("/.git", f"/{FILE_NAME}")):
                yield from _in_folder(path) if os.path.isdir(path) else (path,)
    for pattern in protection.hidden_globs:
        if workspace.contains(pattern.anchor):
            matches = searches.recent(query_for(workspace, pattern.anchor, pattern, None))
            yield from matches[:MAX_FILES]


def _in_folder(folder: str) -> list[str]:
    """A folder that is called `.env` is a virtual environment, or holds env files."""
    try:
        return [] if is_environment(folder) else [f"{folder}/{n}" for n in os.listdir(folder)]
    except OSError:
        return []
