"""Compare two files as text. The gate does this itself for small ones."""

from pathlib import Path

from nbgate.diffs.inside.finding import DiffFinding, many
from nbgate.texts.binary import HEAD_BYTES, require_text
from nbgate.texts.diff import counted_diff
from nbgate.texts.encodings import Encoding
from nbgate.texts.splice import TextFile


def compare_texts(
    name: str, before: Path | None, after: Path | None, most: int, *, whole: bool
) -> DiffFinding | None:
    """Raises `Binary` for a binary file. Without `whole`, it checks only that."""
    for path in filter(None, (before, after)):
        with path.open("rb") as file:
            require_text(file.read(HEAD_BYTES))
    if not whole:
        return None
    old, new = (TextFile.decode(path.read_bytes()) if path else None for path in (before, after))
    found = DiffFinding()
    found.summarised = False
    texts = (old.text if old else None, new.text if new else None)
    found.unified, removed, added = counted_diff(name, *texts, most)
    if not old or not new:
        found.say(many(removed or added, "line") if removed or added else "Empty")
        return found
    if old.text and not new.text:
        found.say(f"Emptied: {many(removed, 'line')} removed", loss=True)
    elif removed or added:
        counts = {"removed": removed, "added": added}
        found.say(", ".join(f"{many(n, 'line')} {how}" for how, n in counts.items() if n))
    # Plain ASCII fits any code page.
    if old.encoding != new.encoding and not (old.content.isascii() and not new.encoding.bom):
        found.say(f"Encoding: {encoding_name(old.encoding)} → {encoding_name(new.encoding)}")
    return found


def encoding_name(encoding: Encoding) -> str:
    if encoding.bom:
        return f"{encoding.name} with a BOM"
    return f"{encoding.name} (a guess)" if encoding.guessed else encoding.name
