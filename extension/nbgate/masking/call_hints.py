"""What a call's own code says about the numbers that it prints."""

import re

_SUMS_UP = re.compile(
    r"(?i)count|\b(?:size|sum|total|mean|avg|len|n?unique|shape|wc|crosstab|std)\b"
    r"|\b(?:uniq|grep) +-\w*c|\+=|\+\+|\bEND *\{"
)
_PICKS_FIELDS = re.compile(r"\b(?:[gm]?awk|cut|csvcut|jq)\b")


def sums_up(request: str) -> bool:
    """Whether it may print a count or a total."""
    return bool(_SUMS_UP.search(request))


def picks_fields(request: str) -> bool:
    """Whether it prints columns by their place, so that no name shows which they are."""
    return bool(_PICKS_FIELDS.search(request)) and not sums_up(request)
