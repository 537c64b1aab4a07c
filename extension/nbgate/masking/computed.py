"""Find the words and numbers in a span of output that was computed from private values."""

import re
from collections.abc import Collection, Iterator

from nbgate.masking.flow import Kind
from nbgate.masking.spans import MASK
from nbgate.masking.value_parts import FRAME_WORDS

_NUMBER = r"(?<![\w.])\d+(?:(?:[.:/-]|,(?=\d{3}\b))\d+)*(?:e[+-]?\d+)?"
_PIECES = {
    Kind.NUMBERS: re.compile(rf"{MASK.pattern}|(?P<piece>{_NUMBER})"),
    Kind.TEXT: re.compile(
        rf"{MASK.pattern}|(?P<piece>{_NUMBER}(?![^\W_])|[^\W_]+(?:[.'@_-][^\W_]+)*)"
    ),
}
# What Python prints around a value.
_TYPES = re.compile(
    r"np\.\w+|u?int\d+|float\d+|object|str|string|array|timestamp|\w*array|00:00:00"
)
_FORMULA = re.compile(r'(?!(?:sum|avg|count|stddev|corr)\w*\()[\w."]*\(.*|case .* end')


def operands(header: str) -> list[str]:
    """The names in a header that DuckDB has made from an expression. A total has none."""
    names = re.findall(r'"([^"]+)"|(\w+)', header) if _FORMULA.fullmatch(header) else []
    return [quoted or bare for quoted, bare in names]


def pieces(
    folded: str, start: int, end: int, kind: Kind, known: Collection[str]
) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. `known` are the words that the call itself has."""
    for found in _PIECES[kind].finditer(folded, start, end):
        if (piece := found["piece"]) and not _TYPES.fullmatch(piece):
            words = re.findall(r"[^\W_]+", piece)
            # A short name in the code is more likely a variable than a label.
            if not all(w in FRAME_WORDS or (w in known and _is_label(w)) for w in words):
                yield found.span()


def _is_label(word: str) -> bool:
    return len(word) > 1 and not word.isdigit()
