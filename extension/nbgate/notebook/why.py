"""`%tool why`: how a file came to be, as a small graph."""

from IPython.display import display

from nbgate.client import lineage
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.core.lineage import CallLineage, FileLineage
from nbgate.core.protocol import Why
from nbgate.notebook.display import markup
from nbgate.notebook.display.markup import escaped
from nbgate.notebook.errors import expect


def why_command(words: list[str], surface: Surface) -> None:
    expect(len(words) == 1 and bool(words[0]), "why PATH")
    file = link().query(Why(caller=surface.caller(), path=words[0]), FileLineage)
    graph = f'<ul class="nbgate-lineage" aria-label="Lineage">{_file(file)}</ul>'
    html = markup.frame(graph, "static/lineage.css")
    display({"text/plain": lineage.text(file), "text/html": html}, raw=True)


def _file(file: FileLineage) -> str:
    stale = " nbgate-stale" if file.change or file.out_of_date else ""
    name = f'<code class="nbgate-node{stale}">{escaped(file.path)}</code>'
    note = f' <span class="nbgate-remark{stale}">{escaped(file.note)}</span>' if file.note else ""
    return f"<li>{name}{note}{_call(file.writer) if file.writer else ''}</li>"


def _call(call: CallLineage) -> str:
    start, rest = ("\n".join(lines) for lines in lineage.code_lines(call))
    facts = escaped(lineage.facts(call))
    parts = [
        f'<b>{escaped(call.tool)}</b> <span class="nbgate-remark">{facts}</span>',
        f"<pre>{escaped(start)}</pre>",
        markup.fold("The rest", f"<pre>{escaped(rest)}</pre>") if rest else "",
        *(f'<div class="nbgate-remark">{escaped(note)}</div>' for note in call.notes),
    ]
    sources = "".join(map(_file, call.sources))
    below = f'<ul aria-label="It read">{sources}</ul>' if sources else ""
    step = f'<div class="nbgate-step">{"".join(parts)}</div>'
    return f'<ul aria-label="Written by"><li>{step}{below}</li></ul>'
