"""The manual's pages, read as GitHub reads them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.site import REPOSITORY


def _name(path):
    """`policy` for the reference's policy.md, and `guide_try_it` for the guide's 1-try-it.md."""
    return re.sub(r"^\d+-", "guide-", path.stem.lower()).replace("-", "_")


PAGES = {
    _name(path): path
    for path in sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
}


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    place: str


@cache
def _tokens(markdown):
    return MarkdownIt("commonmark").enable("table").parse(markdown)


def blocks(path: Path):
    return [
        Block(token.info, token.content, f"{path.name}:{token.map[0] + 1}")
        for token in _tokens(path.read_text())
        if token.type in ("fence", "code_block")
    ]


def links(markdown):
    parts = (part for token in _tokens(markdown) for part in token.children or ())
    return [target for part in parts if (target := part.attrGet("href") or part.attrGet("src"))]


def spans(markdown):
    """All that is set as code within a line."""
    parts = (part for token in _tokens(markdown) for part in token.children or ())
    return [part.content for part in parts if part.type == "code_inline"]


def anchors(path: Path):
    tokens = _tokens(path.read_text())
    titles = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def table(page, *heading):
    """The rows of the one table on that page whose heading starts with these cells."""
    tables = []
    inside = False
    for token in _tokens(PAGES[page].read_text()):
        if token.type in ("table_open", "table_close"):
            inside = token.type == "table_open"
            tables += [[]] if inside else []
        elif token.type == "tr_open":
            tables[-1].append([])
        elif inside and token.type == "inline":
            tables[-1][-1].append(token.content)
    (rows,) = [rows[1:] for rows in tables if tuple(rows[0][: len(heading)]) == heading]
    return rows
