"""A distinct private value is masked wherever it stands as a word, and no line is lost."""

import re
from contextlib import nullcontext

from nbgate.masking.private_values import ValueMasker
from nbgate.masking.spans import MASK
from nbgate.masking.verdicts import Origin
from tests.fuzz.targets import text_of
from tests.privacy.test_private_values import index_of

_DISTINCT = {"<N>": "Björn Quillan", "<E>": "ann.lee@example.org", "<P>": "4791234567"}
_TABLE = {"name": [_DISTINCT["<N>"], "Ann"], "email": [_DISTINCT["<E>"]], "age": [41, 3]}
_TABLE |= {"phone": [_DISTINCT["<P>"]], "born": ["1990-01-02"]}
SEEDS = [
    "name,email,age\n<N>,<E>,41\nAnn,,3",
    "   name  age\n0  <N>   41\n\n[1 rows x 2 columns]",
    '{"phone": <P>, "born": "02/01/1990", "who": "Bj\\u00f6rn Quillan"}',
    "| <E> | Björn Qu… |\n[… 9 characters left out …]\nllan,2",
    'phone:<P>\n{"phone":<P>}\n<P> lines',
    "city,n\nOslo,2",
    "Exit code 3. ann.lee%40example.org &amp; <P>",
]
WORDS = [*_DISTINCT, *"\n\t ,.|\"'\\%&…İß²٣", "\\u", "&#", "%C3", "\x1b[0m", b"\xff", "age", "41"]


def target(folder):
    index = index_of(_TABLE)
    return nullcontext(lambda data: check(index, data))


def check(index, data):
    text = re.sub("|".join(_DISTINCT), lambda found: _DISTINCT[found[0]], text_of(data))
    for may_be_private in (False, True):
        origin = Origin(may_be_private, output=text, public=frozenset({"city"}))
        masked = ValueMasker(index, b"salt", origin, asking=True).text(text)
        assert masked.count("\n") == text.count("\n")
        for value in _DISTINCT.values():
            alone = rf"(?<![^\s,:=|\"'])(?<!\d,){re.escape(value)}(?![^\s,}}|\"'])"
            assert not re.search(alone, masked), masked
    return bool(MASK.search(masked))
