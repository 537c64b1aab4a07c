"""A model's Markdown as HTML that loads nothing, runs nothing and hides nothing."""

from functools import cache
from typing import TYPE_CHECKING

from nbgate.core.text import reveal

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MAX_RENDERED = 100_000
# Links stay as text, since an address can carry data away, and a label can hide it.
_LEFT_AS_TEXT = ("html_block", "html_inline", "image", "link", "autolink", "reference", "entity")
# Inline, since a notebook that is not trusted is shown without its style sheets.
_STYLES = {
    "paragraph_open": "margin: 0 0 8px",
    "heading_open": "margin: 12px 0 4px; font-weight: 600",
    "table_open": "margin: 0 0 8px; font-size: 13px",
}


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    return parser.enable(["table", "strikethrough"]).disable(_LEFT_AS_TEXT)


def to_html(text: str) -> str:
    parser, text = _parser(), reveal(text)
    rest = text[_MAX_RENDERED:]
    tokens = parser.parse(text[:_MAX_RENDERED])
    if rest:
        tokens += parser.parse("    " + rest.replace("\n", "\n    "))
    for token in tokens:
        if token.type in _STYLES:
            token.attrSet("style", _STYLES[token.type])
        if token.type.startswith("heading_"):  # Keep it out of the table of contents.
            token.tag = "p"
        elif token.type == "fence":  # Its language would become a class.
            token.info = ""
    return str(parser.renderer.render(tokens, parser.options, {}))
