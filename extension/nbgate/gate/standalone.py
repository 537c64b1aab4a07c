"""A gate outside any server: in a kernel, a script or the command line."""

import logging
import sys
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from nbgate.gate.gate import Gate
from nbgate.gate.settings import read_settings
from nbgate.journal.files import private_file, private_folder

_LOG_BYTES = 5 * 2**20


def standalone_gate() -> Gate:
    """It has the server's settings, policy and store, and logs to `gate.log` in the store."""
    settings = read_settings()
    return Gate(settings, _file_log(settings.folder))


class _PrivateLog(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        file = Path(self.baseFilename)
        private_folder(file.parent)
        private_file(file)
        return super()._open()

    def handleError(self, record: logging.LogRecord) -> None:
        """A call says itself that the disk is full, which needs no traceback in the cell."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)
        elif record.levelno >= logging.WARNING:
            print(self.format(record), file=sys.stderr)


def _file_log(folder: Path) -> logging.Logger:
    log = logging.Logger("nbgate", logging.INFO)
    handler = _PrivateLog(
        folder / "gate.log", maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    log.addHandler(handler)
    return log
