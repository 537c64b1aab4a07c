"""Express a write or an edit in plain Python that produces the same bytes as the tool did.

The tools keep a file's encoding and line ends, which their arguments do not show.
"""

from contextlib import suppress
from itertools import product

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Entry, Form
from nbgate.changes.files import digests
from nbgate.changes.files.safe_open import NotAFile, open_file
from nbgate.export.quoting import literal
from nbgate.texts.alignment import shared_start
from nbgate.texts.binary import Binary
from nbgate.texts.encodings import CODE_PAGES
from nbgate.texts.reader import line_ends
from nbgate.texts.splice import TextFile, Unspliceable
from nbgate.tools.files.rewrite import MAX_BYTES
from nbgate.tools.files.text_match import Haystack

_UNICODE = ("utf-8", "utf-16-le", "utf-16-be")


def written(text: str, change_set: ChangeSet) -> list[str]:
    """The arguments of `Workspace.write_file` after the path."""
    entry = _file_of(change_set)
    digest = entry.after.digest if entry and entry.after else None
    for codec, mark, end in product((*_UNICODE, *CODE_PAGES), ("", "\ufeff"), ("\n", "\r\n", "\r")):
        with suppress(UnicodeError):
            content = (mark + text.replace("\n", end)).encode(codec)
            if digest is None or digests.of_bytes(content, digest) == digest:
                lead = f"{mark!r} + " if mark else ""
                ends = [] if end == "\n" else [f"newline={end!r}"]
                return [lead + literal(text), *_encoding(codec), *ends]
    return [literal(text)]


def edited(old: str, new: str, every: bool, change_set: ChangeSet) -> list[str]:
    """The arguments of `Workspace.edit_file` after the path."""
    codec = "utf-8"
    with suppress(OSError, NotAFile, Binary, UnicodeError, Unspliceable):
        entry = _file_of(change_set)
        if entry and (copy := change_set.earlier_file(entry)):
            before = TextFile.decode(copy.read_bytes())
            codec = before.encoding.codec
            old, new, every = _as_in_file(before, old, new, every)
        elif entry and entry.after and entry.after.size <= MAX_BYTES:
            # The file as it is now still shows how it is saved.
            with open_file(entry.path) as file:
                now = TextFile.decode(file.read(MAX_BYTES))
            codec, ends = now.encoding.codec, line_ends(now.text)
            if len(ends) == 1 and "\r" not in old + new:
                old, new = (text.replace("\n", min(ends)) for text in (old, new))
    return [literal(old), literal(new), *(["every=True"] if every else []), *_encoding(codec)]


def _as_in_file(before: TextFile, old: str, new: str, every: bool) -> tuple[str, str, bool]:
    text, haystack = before.text, Haystack(before.text, old)
    starts = list(haystack.starts(overlapping=False))
    after = before.spliced(haystack.splices(starts, new)).text
    for end in sorted(line_ends(text) if "\r" not in old else ()) or ["\n"]:
        one, other = old.replace("\n", end), new.replace("\n", end)
        if text.replace(one, other) == after:
            return one, other, every
    # Mixed line ends or decomposed accents: all that differs, and enough to find it by.
    head = shared_start(text, after)
    tail, margin = shared_start(text[head:][::-1], after[head:][::-1]), 16
    while True:
        start, rest = max(head - margin, 0), max(tail - margin, 0)
        one = text[start : len(text) - rest]
        if text.find(one) == text.rfind(one):
            return one, after[start : len(after) - rest], False
        margin *= 2


def _file_of(change_set: ChangeSet) -> Entry | None:
    with suppress(OSError):
        entries = change_set.load().seen_by_run or change_set.staged
        return next((e for e in entries if e.after and e.after.form is Form.FILE), None)
    return None


def _encoding(codec: str) -> list[str]:
    return [] if codec == "utf-8" else [f"encoding={codec!r}"]
