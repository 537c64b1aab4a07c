"""Turn a terminal's ANSI colours into HTML. rich parses the escape sequences."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.color import Color
    from rich.style import Style

# JupyterLab's own palette, which reads well in both of its themes.
_PALETTE = (
    *("#3e424d", "#e75c58", "#00a250", "#ddb62b", "#208ffb", "#d160c4", "#60c6c8", "#c5c1b4"),
    *("#282c36", "#b22b31", "#007427", "#b27d12", "#0065ca", "#a03196", "#258f8f", "#a1a6b2"),
)


def to_html(text: str) -> str:
    if "\x1b" not in text:
        return escape(text)
    from rich.ansi import AnsiDecoder

    decoder, html = AnsiDecoder(), []
    # Split at line ends first, since rich drops what comes before a carriage return.
    for line in text.splitlines(keepends=True):
        content = line.rstrip("\r\n")
        decoded = decoder.decode_line(content)
        plain, end = decoded.plain, 0
        for span in decoded.spans:
            html += [
                escape(plain[end : span.start]),
                _span(plain[span.start : span.end], span.style),
            ]
            end = span.end
        html.append(escape(plain[end:] + line[len(content) :]))
    return "".join(html)


def _span(text: str, style: "Style | str") -> str:
    """Only colours and fonts are taken from the style: no link, and nothing that hides text."""
    assert not isinstance(style, str)
    rules = {
        "font-weight": style.bold and "bold",
        "opacity": style.dim and ".7",
        "font-style": style.italic and "italic",
        "text-decoration": style.underline and "underline",
        "color": _hex(style.color),
        "background-color": _hex(style.bgcolor),
    }
    css = ";".join(f"{name}:{value}" for name, value in rules.items() if value)
    return f'<span style="{css}">{escape(text)}</span>' if css else escape(text)


def _hex(colour: "Color | None") -> str | None:
    if colour is None or colour.is_default:
        return None
    if colour.number is not None and colour.number < len(_PALETTE):
        return _PALETTE[colour.number]
    return str(colour.get_truecolor().hex)
