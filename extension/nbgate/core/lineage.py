"""How a file came to be: the call that wrote it, the files that the call read, and so on."""

from datetime import datetime

from nbgate.core.model import Frozen, TextEnum


class SourceChange(TextEnum):
    """What has become of a path since a call read it."""

    CHANGED = "changed"
    NEW = "new"
    """It was missing then, or not yet in a folder that the call listed."""
    GONE = "gone"


class FileLineage(Frozen):
    """One version of a file."""

    path: str
    """From the workspace's root, or absolute if outside it. A folder's ends with a slash."""
    change: SourceChange | None = None
    out_of_date: bool = False
    """Whether one of its sources has changed since it was made, at any distance."""
    edited: bool = False
    """Whether something other than a call changed it after its writer did."""
    note: str = ""
    """These facts in words."""
    writer: "CallLineage | None" = None
    """None for raw data, which no call in the journal wrote."""


class CallLineage(Frozen):
    """A call that wrote a file, and what it made the file from."""

    key: str
    call_id: str
    tool: str
    code: str
    """Its command, code or query, or else its summary."""
    created_at: datetime
    approval: str
    """Who let it happen, such as `approved by you`."""
    run_name: str | None = None
    notebook: str | None = None
    sources: tuple[FileLineage, ...] = ()
    notes: tuple[str, ...] = ()
    """What `sources` leaves out."""
