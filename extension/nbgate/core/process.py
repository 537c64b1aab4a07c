"""What a caller tells its child gate about its own process."""

import json
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class ProcessState:
    """Not a pydantic model, whose JSON cannot hold names and values that are not UTF-8."""

    environ: dict[str, str]
    cwd: str | None
    umask: int | None
    import_paths: list[str]
    """`sys.path`, without the `working_folders`."""
    working_folders: list[str]
    """The entries of `sys.path` that are the current, the starting or the script's folder."""

    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(**json.loads(data))
