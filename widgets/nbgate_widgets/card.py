"""The widget that holds a card's place in a cell."""

from pathlib import Path
from typing import Any

from anywidget import AnyWidget
from traitlets import Unicode


class Card(AnyWidget):
    """The approval card's widget.

    It carries only an id: the browser fetches the card from the server, and answers there too.
    """

    _esm = Path(__file__).with_name("loader.js").read_text("utf-8")

    confirmation_id = Unicode().tag(sync=True)

    def bundle(self) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"application/vnd.jupyter.widget-view+json": view, "text/plain": "Approval card"}

    def close(self) -> None:
        self.layout.close()
        super().close()
