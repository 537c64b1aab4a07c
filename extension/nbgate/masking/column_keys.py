"""Make the index keys for a whole Arrow column at once. This also runs in a sandbox."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbgate.masking import keys
from nbgate.masking.word_keys import eight_byte_windows, word_keys

Keys = NDArray[np.uint64]

_MIDNIGHT = r"( 00:00:00(\.0+)?Z?|\.0+)$"
_NO_LETTER = r"[^\pL\pN\x00-\x7f]"
_KEYS_AT_ONCE = 2**16
_NUMBER = r"^[+-]?[0-9]+([.,][0-9]+)?$"
_GROUPINGS = {",": r"\.", r"\.": ",", "[ '\u00a0\u202f\u2019]": "[.,]"}
"""What can stand between the thousands of a number, each with its decimal mark."""
_ASCII_OR_LETTERS = re.compile(r"[\x00-\x7f\w]*+")
_LOW_BYTES = np.array([256**size - 1 for size in range(9)], np.uint64)
_LONGEST_MISSING = max(map(len, keys.MISSING))


def column_keys(column: pa.Array, number: int, codec: str | None = None) -> Keys:
    """The keys of the values of a column that is not nested. `number` goes into their tags."""
    values = _as_text(column)
    if not len(values):
        return np.empty(0, np.uint64)
    is_unusual = _has_unusual_characters(values)
    if not is_unusual.any():
        parts = [values]
    else:  # ASCII is folded many times faster, so the rest is set apart.
        unusual = values.filter(pa.array(is_unusual))
        parts = [values.filter(pa.array(~is_unusual)), unusual, _respelt_text(unusual, codec)]
    return np.concatenate([_keys(part, number) for part in (*parts, _respelt_numbers(values))])


def _respelt_text(values: pa.Array, codec: str | None) -> pa.Array:
    """What `keys.spellings` adds. Most text with accents has no other spelling."""
    text = _joined(values)
    if codec is None and text.isprintable() and unicodedata.is_normalized("NFC", text):
        return pa.array([], pa.string())
    found = [s for value in values.to_pylist() for s in keys.spellings(value, codec) if s != value]
    return pa.array(found, pa.string())


def _respelt_numbers(values: pa.Array) -> pa.Array:
    """`keys.plain_number` of those that may be spelt in another way."""
    if not (may_be := _may_be_respelt_number(values)).any():
        return pa.array([], pa.string())
    values = values.filter(pa.array(may_be))
    plain = values.filter(pc.match_substring_regex(values, _NUMBER))
    values = pa.concat_arrays([plain, *_ungrouped(values)])
    values = pc.ascii_ltrim(pc.replace_substring(values, ",", "."), "+-0")
    no_zeros = pc.ascii_rtrim(pc.ascii_rtrim(values, "0"), ".")
    values = pc.if_else(pc.match_substring(values, "."), no_zeros, values)
    lacks_zero = pc.or_(pc.equal(values, ""), pc.starts_with(values, "."))
    return pc.if_else(lacks_zero, pc.binary_join_element_wise("0", values, ""), values)


def _ungrouped(values: pa.Array) -> Iterator[pa.Array]:
    """The numbers like `1,234.5`, without their separators of thousands."""
    for separator, mark in _GROUPINGS.items():
        grouped = rf"^-?[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+({mark}[0-9]+)?$"
        found = values.filter(pc.match_substring_regex(values, grouped))
        yield pc.replace_substring_regex(found, separator, "")


def _joined(values: pa.Array) -> str:
    starts, data = _bytes_of(values)
    return data[starts[0] :].tobytes().decode()


def packed(parts: Sequence[Keys]) -> bytes:
    """The keys, sorted and without duplicates."""
    return b"".join(some.tobytes() for some in in_order(parts))


def in_order(parts: Sequence[Keys]) -> Iterator[Keys]:
    """The same as `packed`, in chunks. Allocating a full copy costs as much as the sort."""
    every = np.concatenate([np.empty(0, np.uint64), *parts])
    every.sort()
    yield every[:1]
    for first in range(0, len(every), _KEYS_AT_ONCE):
        some = every[first : first + _KEYS_AT_ONCE + 1]
        yield some[1:][some[1:] != some[:-1]]


def _as_text(column: pa.Array) -> pa.Array:
    values = column.drop_null()
    try:
        text = values.cast(pa.string())
    except pa.ArrowException:
        text = pa.array(list(map(str, values.to_pylist())), pa.string())
    if pa.types.is_timestamp(column.type):
        text = pc.replace_substring_regex(text, _MIDNIGHT, "")
    if _may_have_blanks(text):
        text = pc.utf8_trim_whitespace(text)
        text = text.filter(pc.greater(pc.binary_length(text), 0))
    return text


def _may_have_blanks(values: pa.Array) -> bool:
    """Whether any is empty, or starts or ends with something other than visible ASCII."""
    if not len(values):
        return False
    starts, data = _bytes_of(values)
    if (starts[1:] == starts[:-1]).any():
        return True
    return any((data[places] - 33 > 93).any() for places in (starts[:-1], starts[1:] - 1))


def _bytes_of(values: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each value starts, with the end of the last one, and the bytes of all."""
    _, offsets, data = values.buffers()
    starts = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset)
    return starts, np.frombuffer(data, np.uint8, starts[-1])


def _has_unusual_characters(values: pa.Array) -> NDArray[np.bool_]:
    """Whether each value has a character other than printable ASCII."""
    starts, data = _bytes_of(values)
    found = np.zeros(len(values), bool)
    places = np.flatnonzero((data[starts[0] :] - 32) > 95) + starts[0]
    found[np.searchsorted(starts, places, "right") - 1] = True
    return found


def _may_be_respelt_number(values: pa.Array) -> NDArray[np.bool_]:
    """A quick test that spares most values a regular expression."""
    starts, data = _bytes_of(values)
    first, last = data[starts[:-1]], data[starts[1:] - 1]
    ends_in_digit = last - ord("0") < 10
    found = ((first == ord("+")) | (first == ord("-")) | (first == ord("0"))) & ends_in_digit
    if (is_numeric := (first - ord("0") < 10) & ends_in_digit).any():
        has_comma, has_point = (np.asarray(pc.match_substring(values, mark)) for mark in ",.")
        fourth_last = data.take(starts[1:] - 4, mode="clip")
        ends_in_group = (np.diff(starts) > 4) & (fourth_last - ord("0") > 9)
        # Beside a number like 1.5, the point in 1.234 is a decimal mark too.
        if (is_numeric & has_point & ~has_comma & ~ends_in_group).any():
            ends_in_group &= ~has_point
        found |= is_numeric & (has_comma | ends_in_group | (has_point & (last == ord("0"))))
    return np.asarray(found)


def _keys(values: pa.Array, number: int) -> Keys:
    if not len(values):
        return np.empty(0, np.uint64)
    if _bytes_of(values)[1].max(initial=0) < 128:
        folded = pc.ascii_lower(values)
        lengths = np.asarray(pc.binary_length(folded))
        words = _words(values, folded, number)
    else:
        text, folded = _joined(values), pc.utf8_lower(values)
        if _joined(folded) != keys.fold(text):  # Arrow may know another version of Unicode.
            folded = pa.array(list(map(keys.fold, values.to_pylist())), pa.string())
        lengths = np.asarray(pc.utf8_length(folded))
        if _ASCII_OR_LETTERS.fullmatch(text):
            words = _words(values, folded, number)
        else:
            spaced = [
                pc.replace_substring_regex(each, _NO_LETTER, " ") for each in (values, folded)
            ]
            words = _words(spaced[0], spaced[1], number)
    tags = np.asarray(pc.equal(values, folded)).astype(np.uint64) * keys.IS_LOWER + number
    is_whole = lengths <= keys.MAX_LENGTH
    if lengths.min() <= _LONGEST_MISSING:
        is_whole &= ~np.asarray(pc.is_in(folded, pa.array(sorted(keys.MISSING))))
    is_long = lengths > keys.START
    whole = folded if is_whole.all() else folded.filter(pa.array(is_whole))
    starts = pc.utf8_slice_codeunits(folded.filter(pa.array(is_long)), 0, keys.START)
    slots = lengths[is_whole].astype(np.uint64) << keys.LENGTH_SHIFT
    return np.concatenate(
        [_hashes(whole) | slots | tags[is_whole], _hashes(starts) | tags[is_long], words]
    )


def _words(values: pa.Array, folded: pa.Array, number: int) -> Keys:
    (starts, data), (given_starts, given) = _bytes_of(folded), _bytes_of(values)
    # A few capitals have another size than their small letters.
    is_aligned = np.array_equal(starts, given_starts)
    return word_keys(starts, data, given if is_aligned else None, number)


def _hashes(folded: pa.Array) -> Keys:
    """The first two bytes and the hash of each value, as `keys.key_of` places them."""
    if not len(folded):
        return np.empty(0, np.uint64)
    starts, data = _bytes_of(folded)
    windows, prime = eight_byte_windows(data), np.uint64(keys.PRIME)
    places, left = starts[:-1].astype(np.intp), np.diff(starts).astype(np.intp)
    eight = windows[places] & _LOW_BYTES.take(left, mode="clip")
    heads = eight.byteswap() >> keys.HEAD_SHIFT << keys.HEAD_SHIFT
    hashes, rows, weight = _modulo(eight, prime), np.arange(len(left)), 1
    # Each round adds the next eight bytes of the values that have more.
    while (has_more := left > 8).any():
        if not has_more.all():
            rows, places, left = rows[has_more], places[has_more], left[has_more]
        places, left, weight = places + 8, left - 8, weight * 2**64 % keys.PRIME
        eight = windows[places] & _LOW_BYTES.take(left, mode="clip")
        some = slice(None) if len(rows) == len(hashes) else rows
        hashes[some] = _modulo(hashes[some] + _modulo(eight, prime) * np.uint64(weight), prime)
    return np.asarray(heads | hashes << keys.HASH_SHIFT, np.uint64)


def _modulo(numbers: Keys, divisor: np.uint64) -> Keys:
    """NumPy divides by one number many times faster than it takes a remainder."""
    return numbers - numbers // divisor * divisor
