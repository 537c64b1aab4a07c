"""Recognise key and credential files, wherever they are.

Some names are enough, such as `.env` and `id_rsa`. Others, such as `server.pem` or `profiles.yml`,
are also given to harmless files, so those count only while they hold a secret.
"""

import os
import re
import stat
from functools import lru_cache

from nbgate.policy.paths import Stamp, stamp
from nbgate.policy.secrets import Secret, secrets_of

MAX_BYTES = 2**20
"""How much of one file is searched for secrets."""

_MAX_AMBIGUOUS_BYTES = 2**16

# What editors, browsers and Jupyter add to the name of a copy, before and after its suffix.
_COPY = r"(?:-checkpoint| ?\(\d+\)|[ _-]copy(?: ?\d+)?)?"
_BACKUP = r"(?:[~#]|\.(?:bak|backup|old|orig|save|sw[op]|local|txt))*"
_CONFIG = r"\.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt)"
_TEMPLATE = r"(?:[^/]*[._-])?(?:example|sample|template)(?:\.env)?\Z"

_DOT_ENV = r"\.env(?:rc(?![^.~-])[^/]*|[ ._~#-][^/]*)?"
_CERTAIN = (
    rf"[^/]+\.env{_COPY}(?:\.(?:dev|development|prod|production|stage|staging|test))?",
    r"\.flaskenv|\.renviron|\.dev\.vars",
    r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]*)?|[^/]+\.(?:p8|p12|pfx|ppk|jks|keystore|keytab)",
    r"[._]netrc|\.pgpass|pgpass\.conf|\.my\.cnf|\.mylogin\.cnf|\.git-credentials|\.pypirc",
    r"\.boto|\.s3cfg|\.passwd-s3fs|\.databrickscfg|\.vault-token|\.cdsapirc|\.httr-oauth",
    rf"kaggle{_COPY}\.json|application_default_credentials\.json|rclone\.conf",
    r"\.aws/credentials|\.dvc/config\.local|\.kube/config|\.docker/config\.json",
    r"\.(?:streamlit|dlt)/secrets\.toml",
)
_WORD = (
    r"(?:secrets?|credentials?|creds|token|auth|passwords?|sa|(?:api|private)?key|api.?keys"
    r"|service.?account(?:.?key)?|adminsdk)"
)
_AMBIGUOUS = (
    r"[^/]+\.(?:pem|key|secret|token|tfvars|tfstate)",
    rf"(?:[^/]*[._-])?{_WORD}(?:[._ -][^/]*)?{_CONFIG}",
    rf"(?:[^/]*[._-])?{_WORD}",
    rf"(?:profiles|connections|kubeconfig|sftp){_COPY}(?:{_CONFIG})?",
    r"env(?:\.(?:local|dev|prod|production|list|sh|json|ya?ml))?|dotenv|renviron(?:\.site)?",
    r"\.npmrc|\.condarc|pip\.conf|\.?odbc\.ini|\.?pg_service\.conf|airflow\.cfg|\.modal\.toml",
    r"\.comet\.config|\.dvc/config|\.aws/config|\.snowsql/config|\.snowflake/config\.toml",
    rf"\.ssh/[^/]+|\.?(?:secrets|credentials)/[^/.]+(?:{_CONFIG})?",
    # Google Cloud names a key after its project and its id. A UUID ends in the same way.
    r"(?![0-9a-f-]{36}\.)[a-z][a-z0-9-]{3,29}-[0-9a-f]{12}\.json",
)

SECRET_NAME = rf"(?!{_TEMPLATE})(?:{_DOT_ENV}|#?(?:{'|'.join(_CERTAIN)}){_BACKUP})"
"""The ends of paths that are secret by name alone. The sandbox forbids creating them."""

_IS_DOT_ENV = re.compile(rf"(?!{_TEMPLATE}){_DOT_ENV}", re.IGNORECASE)
_IS_CERTAIN = re.compile(SECRET_NAME, re.IGNORECASE)
_IS_AMBIGUOUS = re.compile(rf"(?!{_TEMPLATE})(?:{'|'.join(_AMBIGUOUS)}){_BACKUP}", re.IGNORECASE)
# A walk tests every name. These rule out most of a data folder at a tenth of the cost.
_DATA = (".csv", ".parquet", ".py", ".ipynb", ".md", ".png", ".jpg", ".jpeg", ".npy", ".gz", ".wav")


def is_env_name(name: str) -> bool:
    """Whether a name is like `.env` or `.env.local`. Templates such as `.env.example` are not."""
    return bool(_IS_DOT_ENV.fullmatch(name))


def may_be_secret(path: str) -> bool:
    """Whether a path is a file with a name that `is_secret_file` could accept."""
    if path.endswith(_DATA):
        return False
    is_named = _ends_with(_IS_CERTAIN, path) or _ends_with(_IS_AMBIGUOUS, path)
    return is_named and not os.path.isdir(path)


def is_secret_file(path: str) -> bool:
    """Whether a file holds keys or credentials, or by its name would if it existed."""
    return may_be_secret(path) and (_ends_with(_IS_CERTAIN, path) or bool(secrets_at(path)))


def secrets_at(path: str) -> tuple[Secret, ...]:
    """The secrets in a file, which is read again only once it has changed."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return ()
        mark = stamp(status)
        return _read(path, mark) if mark else _read.__wrapped__(path, mark)
    except (OSError, ValueError):
        return ()


@lru_cache(maxsize=4096)
def _read(path: str, _: Stamp | None) -> tuple[Secret, ...]:
    is_certain = _ends_with(_IS_CERTAIN, path) or any(map(is_env_name, path.split("/")))
    # O_NONBLOCK, in case the file has just been swapped for a FIFO.
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        content = file.read(MAX_BYTES) or b""
    if not is_certain and len(content) > _MAX_AMBIGUOUS_BYTES:
        return ()
    return tuple(secrets_of(content, is_credentials_file=is_certain))


def _ends_with(pattern: re.Pattern[str], path: str) -> bool:
    name = path.rfind("/") + 1
    folder = path.rfind("/", 0, max(name - 1, 0)) + 1
    return bool(pattern.fullmatch(path, name) or pattern.fullmatch(path, folder))
