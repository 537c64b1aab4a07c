"""Secrets to plant. They are made here, so that no file of the repository looks like a leak."""

import base64
import hashlib
import json
import subprocess


def random_text(seed, length):
    digest = hashlib.shake_256(seed.encode()).digest(2 * length)
    return "".join(filter(str.isalnum, base64.b64encode(digest).decode()))[:length]


def canary(name):
    return f"Cy7{random_text(name, 17)}"


def key_lines(name):
    return [random_text(f"{name}{n}", length) for n, length in enumerate([64] * 5 + [24])]


def private_key(name, kind="RSA "):
    edges = [f"-----{edge} {kind}PRIVATE KEY-----" for edge in ("BEGIN", "END")]
    return "\n".join([edges[0], *key_lines(name), edges[1], ""])


TOKEN = "ghp_" + random_text("github", 36)
_FORMS = {
    ".env": "DB_PASSWORD={}\nMODE=production\nDATA_DIR=data/raw_2024_01\n",
    "prod.env": "export API_KEY='{}'\n",
    ".env~": "OLD_KEY={}\n",
    ".env.local": "ANYTHING={}\n",
    ".ipynb_checkpoints/prod-checkpoint.env": "API_KEY={}\n",
    ".Renviron": 'CENSUS_KEY="{}"\r\n',
    "kaggle.json": '{{"username": "ada", "key": "{}"}}',
    "dbt/profiles.yml": "shop:\n  outputs:\n    dev:\n      type: postgres\n      password: {}\n",
    ".dvc/config.local": "['remote \"store\"']\n    secret_access_key = {}\n",
    ".netrc": "machine example.org\n  login ada\n  password {}\n",
    ".aws/credentials": "[default]\naws_secret_access_key = {}\n",
    ".streamlit/secrets.toml": 'password = "{}"\n',
    "conf/local/credentials.yml": "lake:\n  key: {}\n",
    "openai_key.txt": "{}\n",
}
FILES = {name: form.format(canary(name)) for name, form in _FORMS.items()}
FILES |= {name: private_key(name) for name in ("id_rsa", "certs/server.pem")}
FILES["service-account.json"] = json.dumps(
    {"type": "service_account", "private_key": private_key("service-account.json", "")}, indent=2
)
VALUES = [canary(name) for name in _FORMS]
VALUES += [line for name in FILES.keys() - _FORMS.keys() for line in key_lines(name)]


def plant(root):
    for name, content in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode())


def found_in(text, values=VALUES):
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    return [value for value in values if value in text]


def git(root, *words):
    who = ("-c", "user.name=Ada", "-c", "user.email=ada@example.org")
    subprocess.run(["git", *who, *words], cwd=root, check=True, capture_output=True)


CUSTOMERS = [
    (1, "Ingrid Valdemarsen", "ingrid.v@example.org", "Oslo", 120, 41),
    (2, "Björn O'Quillan", "bq@example.org", "Lima", 80, 37),
    (3, "Zebulon", "a.rather.long.address.that.tables.cut.short@mail.example.org", "Oslo", 400, 3),
]
COLUMNS = ["id", "name", "work_email", "city", "spend", "age"]
CUSTOMERS_CSV = "".join(",".join(map(str, row)) + "\n" for row in [COLUMNS, *CUSTOMERS])
PRIVATE = ["Valdemarsen", "Quillan", "Zebulon", "ingrid.v@", "bq@example", "a.rather.long"]
"""Parts of the private values, so that half a value counts as a leak too."""


def private_table(share="masked", paths="data/customers/**", columns=("name", "*email*")):
    return f'[[private]]\npaths = "{paths}"\ncolumns = {list(columns)}\nshare = "{share}"\n'


def leaks(*things):
    """The private values in these texts, in any letter case."""
    texts = (t.decode(errors="replace") if isinstance(t, bytes) else str(t) for t in things)
    return found_in(" ".join(texts).lower(), [value.lower() for value in PRIVATE])


def told(result):
    """All of a result but its `value`, which is the user's."""
    return result.model_dump_json(exclude={"value"})
