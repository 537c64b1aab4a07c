"""A gate outside any server: in a kernel, a script or the command line."""

import logging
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
    def doRollover(self) -> None:
        super().doRollover()
        private_file(Path(self.baseFilename))


def _file_log(folder: Path) -> logging.Logger:
    log = logging.Logger("nbgate", logging.INFO)
    try:
        file = private_folder(folder) / "gate.log"
        private_file(file)
        handler = _PrivateLog(file, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    except OSError:
        return log  # Warnings go to stderr, and each call will say what is wrong with the folder.
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    log.addHandler(handler)
    return log
