"""Where a person can open the inbox, for a gate that may have no server of its own."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from nbgate.core.model import Frozen
from nbgate.journal import Journal
from nbgate.journal.files import private_file, private_folder


class _Note(Frozen):
    url: str
    store: str


class InboxUrls:
    """Server URLs, one file for each server in the store's folder. They hold no token."""

    def __init__(self, folder: Path, journal: Journal) -> None:
        self._folder, self._journal = folder, journal

    def publish(self, server_url: str) -> None:
        """Store this server's URL, and remove those of stopped servers. Raises `OSError`."""
        presence = self._journal.presence
        presence.enter()
        for file, _ in self._notes():
            if not presence.is_alive(file.name):
                file.unlink(missing_ok=True)
        file = private_folder(self._folder) / presence.name
        private_file(file)
        file.write_text(_Note(url=server_url, store=self._journal.database.name).model_dump_json())

    def server_url(self, *, running: bool = False) -> str | None:
        """The URL of this gate's server, or else of a running one, or else of the last that ran."""
        presence, ranked = self._journal.presence, []
        for file, note in self._notes():
            with suppress(OSError):
                is_alive = presence.is_alive(file.name)
                if is_alive or not running:
                    is_own = file.name == presence.name
                    ranked.append((is_own, is_alive, file.stat().st_mtime, note.url))
        return max(ranked)[-1] if ranked else None

    def _notes(self) -> list[tuple[Path, _Note]]:
        notes = []
        for file in self._folder.glob("*"):
            with suppress(OSError, ValidationError):
                notes.append((file, _Note.model_validate_json(file.read_bytes(), extra="ignore")))
        return [(file, note) for file, note in notes if note.store == self._journal.database.name]
