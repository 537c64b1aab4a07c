"""The operator's settings, read alike by the server, a child gate and the command line."""

import os
from contextlib import suppress
from pathlib import Path

from jupyter_core.paths import jupyter_config_path, jupyter_data_dir
from traitlets import Any, Float, List, TraitError, Unicode
from traitlets.config import Config, Configurable
from traitlets.config.loader import JSONFileConfigLoader, PyFileConfigLoader

from nbgate.core.errors import ErrorCode, GateError
from nbgate.journal.url import without_password

STORE_VARIABLE = "NBGATE_STORE"
_FILES = ("jupyter_config", "jupyter_server_config", "jupyter_nbgate_config")


class NbGate(Configurable):
    """The traitlets settings of a gate: its store, retention and plugins."""

    store_url = Unicode(
        help=f"The store, as a SQLAlchemy URL. The variable {STORE_VARIABLE} wins over this. "
        "By default it is a SQLite file in Jupyter's data folder."
    ).tag(config=True)
    retention_days = Float(
        90,
        min=0,
        help="Once a day, prune what is older than this from the store. 0 keeps everything.",
    ).tag(config=True)
    plugins = List(
        Any(), help="Plugins: objects, classes, or import strings such as 'package.module:name'."
    ).tag(config=True)

    @property
    def url(self) -> str:
        return os.environ.get(STORE_VARIABLE) or self.store_url

    @property
    def folder(self) -> Path:
        return Path(jupyter_data_dir(), "nbgate").absolute()

    def keep_password_from_children(self) -> None:
        """Remove the store's password from the environment, where a cell could print it."""
        if url := os.environ.get(STORE_VARIABLE):
            with suppress(OSError):
                os.environ[STORE_VARIABLE] = without_password(url, self.folder)


def read_settings() -> NbGate:
    """What a Jupyter server would find in its configuration files."""
    config = Config()
    for stem in _FILES:
        for folder in reversed(jupyter_config_path()):
            config.merge(_read(PyFileConfigLoader(f"{stem}.py", path=folder)))
            config.merge(_read(JSONFileConfigLoader(f"{stem}.json", path=folder)))
    try:
        return NbGate(config=config)
    except TraitError as error:
        raise GateError(ErrorCode.POLICY_INVALID, f"A setting is wrong. {error}") from error


def _read(loader: PyFileConfigLoader | JSONFileConfigLoader) -> Config:
    file = Path(loader.path or "", loader.filename)
    try:
        # A Python file is run to be read, and may import what only the server's environment has.
        if not file.is_file() or b"NbGate" not in file.read_bytes():
            return Config()
        return Config(loader.load_config())
    except Exception as error:
        message = f"The settings in {file} cannot be read ({error!r}), so no call can run."
        raise GateError(ErrorCode.POLICY_INVALID, message) from error
