"""Split text into the words and numbers at whose edges a private value can start and end."""

import re

from nbgate.masking.spans import MASK

# Scripts that put no space between words.
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af"
_WORD_CHARACTER = rf"[^\W_{_UNSPACED}]"
TOKEN = re.compile(
    rf"{MASK.pattern}|(?P<whole>\d+)(?:\.(?P<fraction>\d+))?(?!{_WORD_CHARACTER})"
    rf"|{_WORD_CHARACTER}+|\S"
)
"""A mask, a number, a word, or any other visible character."""

_IN_WORD = re.compile(rf"(?<={_WORD_CHARACTER}){_WORD_CHARACTER}")


def ends_token(folded: str, start: int, end: int) -> bool:
    """Whether a value from `start` can end at `end`, which it cannot inside a word or a number."""
    if end > len(folded) or folded[end - 1].isspace() or _IN_WORD.match(folded, end):
        return False
    if "." not in folded[end - 1 : end + 1]:
        return True
    ends = (token.end() for token in TOKEN.finditer(folded, start))
    return next(each for each in ends if each >= end) == end
