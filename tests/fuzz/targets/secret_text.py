"""A secret is masked in a text, in a record and in a stream alike, whatever stands around it."""

import re
from contextlib import nullcontext

from nbgate.gate.secret_masking import Scrubber
from tests.fuzz.targets import text_of

_KNOWN = 'tr0ub4dor & "3"'
_SHAPED = "AKIA" + "Q7W3E9R2T5Y8U4I6"
_RANDOM = "k3Jd9sLq0Zx7Vb2Nm5Tf"
_EDGE = "-----{} PRIVATE KEY-----"
# `<K>`, `<S>` and `<R>` stand for those three.
SEEDS = [
    "login with <K>, then go on",
    "Authorization: Bearer <R>\x1b[0m done",
    "Authorization: Bearer <R>Be#are\x1b[1m",
    "aws_access_key_id = <S>\nregion = eu",
    'password: "<R>"\n{"api_key": "<R>"}',
    "postgresql://björn:<R>@db.example.org/shop\tAuthorization: Bearer <R>",
    f"{_EDGE.format('BEGIN')}\n<R><R>\n{_EDGE.format('END')}\n",
    "\x1b[1m<S>\x1b[0m 50% ... Server=a;Pwd=<R>;",
]
WORDS = ["<K>", "<S>", "<R>", *"\n\r\t \\\"'=:@;…é\x1b", "\\n", b"\xff", b"\xc3", "://", "..."]
_WHOLE_KEY = re.compile(rf"{_EDGE.format('BEGIN')}\n[\w\n]*{_EDGE.format('END')}", re.ASCII)
_ODD_END = re.compile(r"-----END (?!PRIVATE KEY-)")
_SCRUBBER = Scrubber({"PASSWORD": _KNOWN})


def target(folder):
    return nullcontext(check)


def check(data):
    for mark, value in {b"<K>": _KNOWN, b"<S>": _SHAPED, b"<R>": _RANDOM}.items():
        data = data.replace(mark, value.encode())
    text = text_of(data)
    masked = _SCRUBBER.text(text)
    assert _KNOWN not in masked
    assert masked.count("\n") == text.count("\n")
    # A record is first searched as JSON, which must miss nothing that the text itself shows.
    if data.isascii():
        assert _SCRUBBER.clean({"a": [text]}) == {"a": [masked]}
    # A stream holds back only lines that look like a key's, and these may be of any kind.
    is_cut = text.count(_EDGE.format("END")) > len(_WHOLE_KEY.findall(text)) or _ODD_END.search(
        text
    )
    for size in (1, 7, 64):
        stream = _SCRUBBER.stream()
        pieces = [stream.add(data[n : n + size]) for n in range(0, len(data), size)]
        streamed = b"".join([*pieces, stream.add(b"", is_last=True)])
        for secret in [_KNOWN] if is_cut else [_KNOWN, _SHAPED, _RANDOM]:
            assert streamed.count(secret.encode()) <= masked.count(secret), (size, streamed)
    return _SCRUBBER.has_marks(masked)
