"""Write a cell of a CSV file so that a spreadsheet neither runs it nor converts it."""

import re

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
# A spreadsheet keeps 15 digits, and drops leading zeros.
_VALUE = re.compile(
    r"-?(0|[1-9]\d{0,14})([.,]\d+)*([eE][-+]?\d+)?|(?i:true|false)"
    r"|(\d{4}-\d\d-\d\d[ T]?)?(\d\d:\d\d[\d:.]*(Z|[-+][\d:]+)?)?"
)
# Months in English and its neighbours, as in the gene SEPT2, and the letters of times and powers.
_DATE_WORD = re.compile(
    r"(?i)(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[^\W\d]*|[ap]m?|[etz]"
)
_WORD = re.compile(r"[^\W\d]+")
_CONSTANT = re.compile(r"(?i)\s*(true|false|#N/A|#[A-Z/0]+[!?])\s*")


def inert(cell: str, *, is_text: bool) -> str:
    """With `'` before a formula, and before text that would turn into a number, date or flag."""
    if not is_text and _VALUE.fullmatch(cell):
        return cell
    is_converted = _CONSTANT.fullmatch(cell) or (
        any(map(str.isdigit, cell)) and all(map(_DATE_WORD.fullmatch, _WORD.findall(cell)))
    )
    return f"'{cell}" if is_converted or _FORMULA.match(cell) else cell
