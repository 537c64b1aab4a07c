"""A terminal's colours as HTML. Only numbers are taken from the escapes."""

from collections.abc import Iterator
from html import escape

from nbgate.core.text import COLOUR

# JupyterLab's own palette, which reads well in both of its themes.
_PALETTE = (
    *("#3e424d", "#e75c58", "#00a250", "#ddb62b", "#208ffb", "#d160c4", "#60c6c8", "#c5c1b4"),
    *("#282c36", "#b22b31", "#007427", "#b27d12", "#0065ca", "#a03196", "#258f8f", "#a1a6b2"),
)
_SET = {
    1: ("font-weight", "bold"),
    2: ("opacity", ".7"),
    3: ("font-style", "italic"),
    4: ("text-decoration", "underline"),
    **{30 + n: ("color", _PALETTE[n]) for n in range(8)},
    **{40 + n: ("background-color", _PALETTE[n]) for n in range(8)},
    **{90 + n: ("color", _PALETTE[8 + n]) for n in range(8)},
    **{100 + n: ("background-color", _PALETTE[8 + n]) for n in range(8)},
}
_UNSET = {
    22: ("font-weight", "opacity"),
    23: ("font-style",),
    24: ("text-decoration",),
    39: ("color",),
    49: ("background-color",),
}


def to_html(text: str) -> str:
    style: dict[str, str] = {}
    html = []
    for number, part in enumerate(COLOUR.split(text)):
        if number % 2:
            _apply(style, (int(code[:3] or 0) for code in part[2:-1].split(";")))
        elif part and style:
            css = ";".join(f"{name}:{value}" for name, value in style.items())
            html.append(f'<span style="{css}">{escape(part)}</span>')
        else:
            html.append(escape(part))
    return "".join(html)


def _apply(style: dict[str, str], codes: Iterator[int]) -> None:
    for code in codes:
        if code == 0:
            style.clear()
        elif code in (38, 48):
            style["color" if code == 38 else "background-color"] = _extended(codes)
        elif code in _SET:
            style.update([_SET[code]])
        for name in _UNSET.get(code, ()):
            style.pop(name, None)


def _extended(codes: Iterator[int]) -> str:
    if next(codes, 0) == 2:
        levels = [next(codes, 0) for _ in range(3)]
    elif (index := next(codes, 0)) < 16:
        return _PALETTE[index]
    elif index < 232:
        steps = [(index - 16) // base % 6 for base in (36, 6, 1)]
        levels = [step and 55 + 40 * step for step in steps]
    else:
        levels = [8 + 10 * (index - 232)] * 3
    return "#" + "".join(f"{min(level, 255):02x}" for level in levels)
