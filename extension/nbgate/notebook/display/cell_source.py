"""The button that inserts a `python` or `sql` step as a cell."""

from html import escape
from shlex import quote

from nbgate.client.kernel_variables import kernel_variables, tables_named
from nbgate.core.result import Result
from nbgate.core.text import reveal

MAX_SOURCE = 50_000


def insert_button(result: Result) -> str:
    """Empty for other calls. It stays hidden unless the JupyterLab plugin is loaded."""
    source = _source(result)
    if not source or len(source) > MAX_SOURCE:
        return ""
    about = f'data-nbgate-call="{escape(result.call_id)}" data-nbgate-source="{escape(source)}"'
    return f'<button hidden class="nbgate-insert" {about}>Insert as a cell</button>'


def _source(result: Result) -> str:
    """With invisible characters spelt out, so that the cell runs what it shows."""
    code = result.arguments.get({"python": "code", "sql": "query"}.get(result.tool, ""))
    if not isinstance(code, str):
        return ""
    if result.tool == "python":
        return reveal(code.strip("\n"))
    name = result.arguments.get("source")
    where = f" source={quote(name)}" if isinstance(name, str) and name.isprintable() else ""
    tables = ",".join(tables_named(code, kernel_variables() or {}))
    return reveal(f"%%tool invoke sql{where}{tables and f' --in {tables}'}\n{code.strip()}")
