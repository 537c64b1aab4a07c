"""Mark text as data, in such a way that the text cannot end the mark."""

import re
import secrets

from nbgate.core.text import reveal

# Local servers read a chat template's tokens, such as <|im_end|> or [INST], out of any message.
# One of those would close not just the fence but the whole turn.
_TAG = re.compile(r"<(?=[|\uff5c]|[^\s<>]{1,60}>)")
_BRACKETED = re.compile(r"\[(?=/?g?[A-Z][A-Z_]{2,30}\])")


class Fence:
    """One for each review. Its name is drawn after the agent has written all that it holds."""

    def __init__(self) -> None:
        self.name = f"data-{secrets.token_hex(6)}"

    def around(self, text: str) -> str:
        inert = _BRACKETED.sub("⟦", _TAG.sub("⧼", reveal(text)))
        return f"<{self.name}>\n{inert}\n</{self.name}>"
