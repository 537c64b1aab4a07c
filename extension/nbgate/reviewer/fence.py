"""Delimit untrusted text in a prompt, so that the text cannot close the delimiter."""

import re
import secrets

from nbgate.core.text import reveal

# Local servers interpret chat template tokens, such as <|im_end|> or [INST], in any message. One of
# those would end not just the fence but the whole turn.
_TAG = re.compile(r"<(?=[|\uff5c]|[^\s<>]{1,60}>)")
_BRACKETED = re.compile(r"\[(?=/?g?[A-Z][A-Z_]{2,30}\])")


class Fence:
    """A tag with a random name, new for each review so that the agent cannot know it."""

    def __init__(self) -> None:
        self.name = f"data-{secrets.token_hex(6)}"

    def around(self, text: str) -> str:
        inert = _BRACKETED.sub("⟦", _TAG.sub("⧼", reveal(text)))
        return f"<{self.name}>\n{inert}\n</{self.name}>"
