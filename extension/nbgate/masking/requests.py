"""What a call's own code says about the numbers that it prints."""

import ast
import re

_SUMS_UP = re.compile(
    r"(?i)count|\b(?:size|sum|total|mean|avg|len|n?unique|shape|wc|crosstab|std)\b"
    r"|\b(?:uniq|grep) +-\w*c|\+=|\+\+|\bEND *\{"
)
_PICKS_FIELDS = re.compile(r"\b(?:[gm]?awk|cut|csvcut|jq)\b")
_COUNTS = ("count", "size", "nunique")
_PRINTS = re.compile(r"\b(?:print|display|write|pprint)\(")


def sums_up(request: str) -> bool:
    """Whether it may print a count or a total."""
    return bool(_SUMS_UP.search(request))


def picks_fields(request: str) -> bool:
    """Whether it prints columns by their place, so that no name shows which they are."""
    return bool(_PICKS_FIELDS.search(request)) and not sums_up(request)


def only_counts(code: object) -> bool:
    """Whether all that this Python code prints is a count, as `groups.age.count()` does."""
    try:
        *before, last = ast.parse(code if isinstance(code, str) else "").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    shown = last.value if isinstance(last, ast.Expr) else None
    match shown:
        case ast.Call(func=ast.Name(id="print"), args=[only]):
            shown = only
    match shown:
        case ast.Call(func=ast.Attribute(attr=method), args=[]) if method in _COUNTS:
            return not any(_PRINTS.search(ast.unparse(each)) for each in before)
    return False
