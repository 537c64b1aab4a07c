"""Mark text that others wrote, so that a model can tell it from instructions."""

import hashlib
import re

from nbgate.core.text import one_line

_OPENING = re.compile(r'^<(untrusted-[0-9a-f]{16}) source="[^"\n]*">\n', re.MULTILINE)
_LOOKALIKE = re.compile(r"<(?=\s*/?\s*untrusted)", re.IGNORECASE)
# Local servers read a chat template's tokens out of any message, and one of those ends the turn.
_TOKEN = re.compile(r"<(?=[|\uff5c]|(?:start|end)_of_turn>)")
_BRACKETED = re.compile(r"\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_RESULTS|TOOL_CALLS)\])")


def fenced(text: str, source: str) -> str:
    """The tag holds a digest of the text, so the text cannot hold the tag that closes it."""
    text = _BRACKETED.sub("&#91;", _TOKEN.sub("&lt;", _LOOKALIKE.sub("&lt;", text)))
    tag = f"untrusted-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"
    name = re.sub(r'["<>]', "", one_line(source, 200))
    return f'<{tag} source="{name}">\n{text}\n</{tag}>'


def unfenced(text: str) -> str:
    """For a person, who needs no such mark."""
    if opening := _OPENING.search(text):
        return text.replace(opening[0], "", 1).replace(f"\n</{opening[1]}>", "", 1)
    return text
