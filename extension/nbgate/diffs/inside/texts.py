"""Compare two files as text. The gate does this itself for small ones."""

from pathlib import Path

from nbgate.diffs.inside.finding import DiffFinding, many
from nbgate.texts.binary import HEAD_BYTES, require_text
from nbgate.texts.diff import counted_diff
from nbgate.texts.splice import TextFile

MAX_TEXT_BYTES = 64_000_000
"""Of both versions together."""

_MANY_LINES = 10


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
        lost_most = removed - added >= _MANY_LINES and 2 * len(new.text) < len(old.text)
        text = ", ".join(f"{many(n, 'line')} {how}" for how, n in counts.items() if n)
        found.say(text, loss=lost_most)
    # Plain ASCII fits any code page.
    if old.encoding != new.encoding and not (old.content.isascii() and not new.encoding.bom):
        found.say(f"Encoding: {old.encoding.label} → {new.encoding.label}")
    return found
