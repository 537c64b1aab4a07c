"""Add a tour's rules to nbgate.toml, and keep whatever else is in that file."""

from pathlib import Path


def add(text: str) -> None:
    """Append each table of `text` that the file lacks."""
    file = Path("nbgate.toml")
    old = file.read_text() if file.exists() else ""
    new = [table for table in text.strip().split("\n\n") if table not in old]
    if new:
        file.write_text("\n\n".join([old.rstrip(), *new]).lstrip() + "\n")
