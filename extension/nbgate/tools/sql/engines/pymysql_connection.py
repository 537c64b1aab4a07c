"""PyMySQL's connection, made quicker to open and to read many rows from."""

from typing import Any, ClassVar

from pymysql import Connection  # type: ignore[import-untyped]

_BUFFER_BYTES = 2**18


class QuickConnection(Connection):  # type: ignore[misc]
    """It behaves as PyMySQL's own does."""

    _default_context: ClassVar[object] = None

    def connect(self, *arguments: Any) -> None:
        super().connect(*arguments)
        # `mysql_packets` takes a whole buffer of rows at a time. Nothing is in the old one now.
        self._rfile, old = self._sock.makefile("rb", _BUFFER_BYTES), self._rfile
        old.close()

    def _create_ssl_ctx(self, options: object) -> object:
        """With no TLS options, PyMySQL loads the system's certificates each time, for 25 ms."""
        if options:
            return super()._create_ssl_ctx(options)
        if QuickConnection._default_context is None:
            QuickConnection._default_context = super()._create_ssl_ctx(options)
        return QuickConnection._default_context
