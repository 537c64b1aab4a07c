"""A gate outside any server: the command line's, or the child of a kernel or script."""

import logging
import os
import sys
from contextlib import suppress
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from nbgate.gate.gate import Gate
from nbgate.gate.settings import NbGate, read_settings
from nbgate.journal.files import private_file, private_folder

_LOG_BYTES = 5 * 2**20


def standalone_gate() -> Gate:
    """A gate with the server's settings, policy and store. It logs to the store's `gate.log`."""
    settings = read_settings()
    return Gate(settings, _logger(_PrivateLog(settings.folder)))


def child_gate(settings: NbGate) -> Gate:
    """As `standalone_gate`. What the process prints, as a plugin may, goes to the log too."""
    handler = _CapturingLog(settings.folder)
    gate = Gate(settings, _logger(handler))
    handler.capture()
    return gate


class _PrivateLog(RotatingFileHandler):
    def __init__(self, folder: Path) -> None:
        file = folder / "gate.log"
        super().__init__(file, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))

    def _open(self) -> TextIOWrapper:
        file = Path(self.baseFilename)
        private_folder(file.parent)
        private_file(file)
        return super()._open()

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore a failed write to the log. On a full disk, the call's own result says so."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)
        elif record.levelno >= logging.WARNING:
            with suppress(OSError):
                print(self.format(record), file=sys.stderr)


class _CapturingLog(_PrivateLog):
    """Points stdout and stderr at the log, and again after each rotation."""

    _captures = False

    def capture(self) -> None:
        self._captures = True
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        with suppress(OSError):
            self._open().close()

    def _open(self) -> TextIOWrapper:
        stream = super()._open()
        if self._captures:
            os.dup2(stream.fileno(), 1)
            os.dup2(stream.fileno(), 2)
        return stream


def _logger(handler: logging.Handler) -> logging.Logger:
    log = logging.Logger("nbgate", logging.INFO)
    log.addHandler(handler)
    return log
