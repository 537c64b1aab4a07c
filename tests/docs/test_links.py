import re
from urllib.parse import unquote, urlsplit

import nbformat
import pytest

from tests.docs.pages import PAGES, anchors, links, spans
from tests.support.site import REPOSITORY

NOTEBOOKS = REPOSITORY / "notebooks"
FILES = [*PAGES.values(), *NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("data/*.md")]


def prose(path):
    if path.suffix == ".md":
        return path.read_text()
    cells = nbformat.read(path, as_version=4).cells
    return "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def leads_somewhere(path, link):
    address = urlsplit(link)
    if address.scheme:
        return True
    target = path.parent / unquote(address.path) if address.path else path
    return target.exists() and (not address.fragment or address.fragment in anchors(target))


@pytest.mark.parametrize("path", sorted(FILES), ids=lambda path: str(path.relative_to(REPOSITORY)))
def test_each_relative_link_and_anchor_resolves(path):
    assert [link for link in links(prose(path)) if not leads_somewhere(path, link)] == []


def test_the_readme_links_to_every_page():
    linked = {REPOSITORY / urlsplit(link).path for link in links(prose(PAGES["readme"]))}
    assert set(PAGES.values()) - linked == {PAGES["readme"]}


@pytest.mark.parametrize("page", ["architecture", "contributing"])
def test_the_files_that_are_named_for_a_contributor_exist(page):
    names = [span for span in spans(prose(PAGES[page])) if re.fullmatch(r"\w+/[\w/.]*", span)]
    roots = (REPOSITORY, REPOSITORY / "extension/nbgate")
    assert names
    assert [name for name in names if not any((root / name).exists() for root in roots)] == []
