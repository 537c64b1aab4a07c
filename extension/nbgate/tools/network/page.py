"""Turn a download into text for a model."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from nbgate.texts.binary import HEAD_BYTES, require_text
from nbgate.texts.encodings import Encoding, detect_encoding, printable
from nbgate.tools.network.download import Download

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_HTML_START = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_NOT_CONTENT = "script, style, template, svg, iframe, [hidden]"
_UTF16 = {"utf-16": "utf-16-le", "utf-16le": "utf-16-le", "utf-16be": "utf-16-be"}


def readable(download: Download) -> str:
    """Raises `Binary` if it is not text."""
    text = printable(_decoded(download))
    if download.mime in _HTML_TYPES or (not download.mime and _HTML_START.match(text)):
        return _as_markdown(text, str(download.url))
    return text


def _decoded(download: Download) -> str:
    """A byte order mark counts first, then the charset of the HTTP header, then detection."""
    import turbohtml.detect  # noqa: F401  (It registers the `whatwg-` codecs, named as in HTTP.)

    body, encoding = download.body, detect_encoding(download.body)
    if download.charset in _UTF16 and not encoding.bom and b"\0" in body[:HEAD_BYTES]:
        encoding = Encoding(_UTF16[download.charset])
    require_text(body[:HEAD_BYTES], encoding)
    if download.charset and download.charset not in _UTF16 and not encoding.bom:
        with suppress(LookupError, ValueError):
            return body.decode(f"whatwg-{download.charset}")
    return body.removeprefix(encoding.bom).decode(encoding.codec, errors="replace")


def _as_markdown(html: str, url: str) -> str:
    import turbohtml
    from turbohtml import Markdown

    document = turbohtml.parse(html, positions=False)
    document.remove(_NOT_CONTENT)
    title = document.select_one("head > title")
    links = Markdown.Links(skip_internal=True)
    document.rewrite_links(lambda link: _absolute(link, url))
    text = document.to_markdown(Markdown(links=links, images=Markdown.Images(mode="alt")))
    heading = " ".join(title.text.split()) if title is not None else ""
    return f"Title: {heading}\n\n{text}" if heading else text


def _absolute(link: str, url: str) -> str:
    try:
        return link if link.startswith("#") else urljoin(url, link)
    except ValueError:
        return link
