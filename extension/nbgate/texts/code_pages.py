"""Guess the code page of text that is not Unicode.

A detector alone misreads tables, whose few accents fit many code pages. Windows-1252 is by far
the commonest, so it stands unless its reading looks wrong or another has clear evidence.
"""

import codecs
import re

NAMES = {
    **{f"cp{page}": f"Windows-{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257)},
    "cp874": "Windows-874",
    "cp932": "Shift JIS",
    "euc_jis_2004": "EUC-JP",
    "gb18030": "GB 18030",
    "big5hkscs": "Big5",
    "cp949": "EUC-KR",
    "koi8-r": "KOI8-R",
    "cp866": "code page 866",
    "iso8859-2": "ISO 8859-2",
    "mac-roman": "Mac Roman",
    "cp850": "code page 850",
}

_WESTERN = "cp1252"
# Text in these can pass for Western text with unusual accents.
_LOOKALIKES = ("cp1250", "cp1254", "cp1257")
_MAX_SAMPLE = 20_000
# Wide enough for the trailing bytes of the Asian encodings, so that no character is cut.
_WORD = re.compile(rb"[0-9\x40-\xff]+")
_LETTER = "A-Za-zÀ-ÖØ-öø-ɏ"
_CAPITAL = "".join(filter(str.isupper, map(chr, range(0xC0, 0x180))))
_FOREIGN = "\u0370-\u0fff\u2e80-\uffff"
_ODD = re.compile(
    "[\x80-\x9f\ufffd\u0192\u02c6\u02dc\u2021\xa4\xa6\xa8\xac\xaf\xb8\u2500-\u259f]"
    f"|(?<=[{_LETTER}])[¡-¬¯-³µ¶¹-¿†‰\u2039\u203a](?=[{_LETTER}])"
    f"|(?<=[a-z])[{_CAPITAL}£±¶\u201a]"
    f"|(?<=[A-Za-z])[{_FOREIGN}]|[{_FOREIGN}](?=[A-Za-z])"
    "|(?<=[¡-ÿ]{2})[¡-ÿ]|(?<=[¡-¿])[¡-¿]"
)
# The dotless i of Turkish, and what Icelandic and Czech have beside the letter that it reads as.
_TURKISH = re.compile("[Ýý]")
_ICELANDIC_OR_CZECH = re.compile("[ÁÍÓÚÆáíóúæøìè]")
_RARE = re.compile("[ÐÞðþ]")


def guess_code_page(sample: bytes) -> str:
    # Each word once: a value that fills a column is no more evidence than one cell of it.
    distinct = dict.fromkeys(word for word in _WORD.findall(sample) if not word.isascii())
    words = b" ".join(distinct)[:_MAX_SAMPLE]
    western = words.decode(_WESTERN, "replace")
    odd = len(_ODD.findall(western))
    if odd * 10 > len(words) - len(western.encode("ascii", "ignore")):
        better = [codec for codec in NAMES if _oddities(words, codec) < odd]
        scores = _scores(words, better)
        return max(better, key=lambda codec: scores.get(codec, 0), default=_WESTERN)
    if len(_TURKISH.findall(western)) > 3 * len(_ICELANDIC_OR_CZECH.findall(western)):
        return "cp1254"
    rivals = [codec for codec in _LOOKALIKES if _differs_widely(words, codec, odd)]
    if not rivals:
        return _WESTERN
    scores = _scores(words, [_WESTERN, *rivals])
    best = max(rivals, key=lambda codec: scores.get(codec, 0))
    margin = 1.1 if _RARE.search(western) else 1.5
    return best if scores.get(best, 0) > margin * scores.get(_WESTERN, 0) else _WESTERN


def _oddities(words: bytes, codec: str) -> int:
    """How many characters stand where no writer would put them, when read this way."""
    try:
        return len(_ODD.findall(codecs.getincrementaldecoder(codec)().decode(words)))
    except UnicodeDecodeError:
        return len(words)


def _differs_widely(words: bytes, codec: str, odd: int) -> bool:
    used = bytes(set(words))
    pairs = zip(used.decode(codec, "replace"), used.decode(_WESTERN, "replace"), strict=True)
    return sum(one != other for one, other in pairs) >= 2 and _oddities(words, codec) <= odd


def _scores(words: bytes, candidates: list[str]) -> dict[str | None, float]:
    import chardet

    if not candidates:
        return {}
    found = chardet.detect_all(
        words,
        ignore_threshold=True,
        include_encodings=candidates,
        no_match_encoding=candidates[0],
        compat_names=False,
    )
    return {each["encoding"]: each["confidence"] for each in found}
