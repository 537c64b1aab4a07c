"""`display`, and the ways in which libraries expect a notebook to show things."""

import builtins
import sys
from typing import Any

from . import charts, pictures, tables
from .channel import Channel
from .imports import AfterImport
from .print_log import PrintLog

_MARKUP = {"IPython.Markdown", "IPython.Latex", "IPython.Math", "IPython.Pretty"}


class Display:
    """Sends what the code displays to the gate."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.is_open = False
        """Whether a call is running."""
        vars(builtins)["display"] = self.display
        adapters = {
            "matplotlib.pyplot": self._adapt_pyplot,
            "matplotlib.figure": lambda module: self._adapt_show(module.Figure),
            "plotly.basedatatypes": lambda module: self._adapt_show(module.BaseFigure),
            "PIL.Image": lambda module: self._adapt_show(module.Image),
            "IPython.core.display_functions": self._adapt_ipython,
        }
        sys.meta_path.insert(0, AfterImport(adapters))

    def display(self, *values: object, **_: object) -> None:
        """Show a table or picture to the user. Anything else is printed."""
        for value in values:
            self._show(value)

    def show_figures(self) -> None:
        """Show and close those that are open, as a notebook does after a cell."""
        helpers = sys.modules.get("matplotlib._pylab_helpers")
        managers = helpers.Gcf.get_all_fig_managers() if helpers else []
        try:
            for manager in sorted(managers, key=lambda manager: manager.num):
                if (figure := manager.canvas.figure).axes or figure.images or figure.texts:
                    self._show(figure)
        finally:
            if helpers and managers:
                helpers.Gcf.destroy_all()

    def _show(self, value: Any) -> None:
        kinds = {f"{str(k.__module__).partition('.')[0]}.{k.__name__}" for k in type(value).__mro__}
        if self.is_open and self._channel.is_ours:
            exhibit = tables.describe(value, kinds) or charts.describe(value, kinds)
            exhibit = exhibit or pictures.describe(value, kinds)
            if exhibit:
                if log := PrintLog.current:
                    log.add_exhibit()
                self._channel.send({"exhibit": exhibit})
                return
        if kinds & _MARKUP:
            print(value.data)
        elif "IPython.DisplayObject" in kinds:
            print(
                f"[{type(value).__name__} cannot be shown. Use matplotlib, or save it to a file.]"
            )
        else:
            print(repr(value))

    def _adapt_pyplot(self, pyplot: Any) -> None:
        def show(*_: object, **__: object) -> None:
            self.show_figures()

        pyplot.show = show

    def _adapt_ipython(self, module: Any) -> None:
        module.display = self.display

    def _adapt_show(self, kind: Any) -> None:
        kind.show = lambda value, *_, **__: self._show(value)
