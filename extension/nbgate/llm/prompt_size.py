"""Tell from an endpoint's token count whether it cut the prompt to fit the model's context.

Some local servers do that silently. nbgate does not have the model's tokenizer, so it compares
the count with the fewest tokens that any tokenizer would make of the text.
"""

import re
from collections.abc import Sequence

from nbgate.core.model import JsonObject

_PIECE = re.compile(r"[^\W\d_]{1,12}|\d{1,3}")
_TOKENS_PER_PIECE = 0.8
_CHARACTERS_PER_TOKEN = 5
_USUAL_CONTEXTS = [2**power for power in range(11, 18)]


def was_cut(messages: Sequence[JsonObject], tokens: int, tokens_before: int) -> bool:
    """`tokens_before` is the count for the previous request, which held fewer messages."""
    if not tokens:  # The endpoint gave no count.
        return False
    return fills_a_context(tokens) or tokens < max(tokens_before, fewest_tokens(messages))


def fills_a_context(tokens: int) -> bool:
    return any(-1 <= tokens - size <= 4 for size in _USUAL_CONTEXTS)


def fewest_tokens(messages: Sequence[JsonObject]) -> float:
    text = "\n".join(message["content"] for message in messages)
    return min(len(_PIECE.findall(text)) * _TOKENS_PER_PIECE, len(text) / _CHARACTERS_PER_TOKEN)
