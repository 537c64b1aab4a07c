"""Turn a download into text for a model."""

import codecs
import io
import re
from urllib.parse import urljoin

from nbgate.texts.encodings import HEAD_BYTES, declared_encoding, printable
from nbgate.texts.reader import TextReader
from nbgate.tools.network.download import Download

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_HTML_START = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_NOT_CONTENT = "script, style, template, svg, iframe, [hidden]"
# As in browsers: servers that say Latin-1 send the larger set.
_SUPERSETS = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
_DECLARED = re.compile(rb"<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*[\"']?([\w-]+)", re.I)


def readable(download: Download) -> str:
    """Raises `Binary` if it is not text."""
    text = printable(_decoded(download))
    if download.mime in _HTML_TYPES or (not download.mime and _HTML_START.match(text)):
        return _as_markdown(text, str(download.url))
    return text


def _decoded(download: Download) -> str:
    """By its byte order mark, else its header, else its own declaration, else as a file is."""
    body, head = download.body, download.body[:HEAD_BYTES]
    label = download.charset
    if not label and download.mime.endswith(("html", "xml")) and (own := _DECLARED.search(head)):
        label = own[1].decode()
    shown = declared_encoding(head)
    if label and shown is None:
        try:
            codec = codecs.lookup(label).name
            # What has no NUL in it is not UTF-16, whatever it says.
            if not codec.startswith(("utf-16", "utf-32", "punycode", "idna")):
                return body.decode(_SUPERSETS.get(codec, codec), errors="replace")
        except (LookupError, ValueError):
            pass
    return "".join(TextReader(io.BytesIO(body)).pieces())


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
