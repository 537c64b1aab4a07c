"""Secrets that are known by their shape, and the ordinary text that must pass untouched."""

import hashlib
import html
import json
import re
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.false_alarms import generated
from nbgate.gate.secret_masking import Scrubber
from nbgate.policy.secrets import Secret, secrets_of
from tests.privacy.canaries import TOKEN, canary, found_in, key_lines, private_key, random_text
from tests.support.site import REPOSITORY

SCRUBBER = Scrubber({})
WORD = canary("word")
DATABRICKS = "dapi" + hashlib.sha256(b"databricks").hexdigest()[:32]


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("{}", TOKEN),
        ("key={}.", "AKIA" + "QWERTY234567ABCD"),
        ("'{}'", "sk-ant-api03-" + random_text("a", 93) + "AA"),
        ("\x1b[31m{}\x1b[0m", TOKEN),
        ('"text": "Your token:\\n{}\\n"', TOKEN),
        ("\udcff é {}", TOKEN),
        ("Authorization: Bearer {}", random_text("b", 32)),
        ('password = "{}"', WORD),
        ("snowflake://ada:{}@account/db", "sunshine"),
        ("redis://:{}@example.org:6379", "p@ss%2Fword"),
        ("https://{}@example.org/a.git", random_text("c", 40)),
        ("https://{}@example.org/a.git", WORD[:13]),
        ("'DRIVER=x;UID=sa;PWD={}'", WORD[:12]),
        ("Server=db; Pwd={};Encrypt=yes", "sunshine!"),
        ("Server=db;Password={};", "sunshine"),
        ("UID=sa;PWD={}", WORD),
        ('db_pwd = "{}"', WORD),
        ("7,{},Oslo", DATABRICKS),
        ("{}: no such file", DATABRICKS),
        ("Use {}...", "AIza" + random_text("d", 35)),
        ("\0\0k\0 {}\0", DATABRICKS),
        ("login({})", "hf_" + random_text("e", 34)),
        ("{}…", "sk-proj-" + random_text("f", 40)),
        ("os.environ['MISTRAL_API_KEY'] = '{}'", DATABRICKS[4:]),
        ('{\\"client_secret\\": \\"{}\\"}', WORD),
        ("mysql --password={} shop", WORD),
        ("curl -s -u ada:{} example.org", DATABRICKS[4:]),
        ("https://example.org/?access_token={}&page=2", WORD),
        ("https://example.org/a.csv?token={}&page=2", WORD),
        ("https://example.org/a.csv?sp=r&sig={}", random_text("g", 40) + "%3D"),
        ("https://example.org/a.csv?X-Amz-Signature={}&x=1", DATABRICKS[4:]),
    ],
    ids=range(31),
)
def test_a_secret_with_a_known_shape_is_masked_and_nothing_around_it(form, secret):
    before, after = form.replace("\udcff", "?").split("{}")
    text = form.replace("{}", secret)
    for masked in (SCRUBBER.text(text), SCRUBBER.clean([text])[0]):
        middle = masked.removeprefix(before).removesuffix(after)
        assert middle.startswith("[secret#")
        assert middle.endswith("]")
        assert SCRUBBER.text(masked) == masked


@pytest.mark.parametrize(
    "shown",
    [
        str,
        json.dumps,
        lambda key: json.dumps(json.dumps(key)),
        lambda key: key.replace("\n", "\r\n"),
        lambda key: key.replace("\n", " "),
        lambda key: "".join(f"-{line}\n" for line in key.splitlines()),
        lambda key: json.dumps({"text": key.splitlines(keepends=True)}, indent=1),
    ],
    ids=range(7),
)
def test_a_private_key_is_masked_however_it_is_shown(shown):
    text = shown(private_key("a"))
    masked = SCRUBBER.clean({"text": text})["text"]
    assert not found_in(masked, key_lines("a"))
    assert masked.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "password = settings.db_password_2",
        "token = tokenizer.encode(text_2024_01)",
        "postgresql://user:password@localhost/db postgresql://postgres:postgres@localhost",
        "f'mysql://{user}:{password}@{host}' mysql://a:${PASS}@b mysql://a:%s@b mysql://a:***@b",
        "https://example.org:8443?to=ada@example.org ssh://git@example.org/a",
        "abfss://container2024landingzone@account.example.org/a",
        "curl http://a:$(touch${IFS}x)@example.org",
        private_key("a").replace(key_lines("a")[0], "rm -r data").replace("END", "FIN"),
        "https://ada.lovelace1815@example.org/a.git",
        "PWD=/home/ada/project2024 OLDPWD=/tmp/run1234567890; a=1;PWD=$(pwd)",
        "f'UID={user};PWD={password};' 'UID=sa;PWD=%s' 'UID=sa;PWD=' + secret",
        f"next_page_token={WORD} cache_key={WORD} private_key=keys/prod-2024-01.pem",
        "sk-learn-pipeline-2024-final.ipynb hf_hub_download_with_retries_v2",
    ],
    ids=range(13),
)
def test_code_and_stand_ins_are_left_alone(text):
    assert SCRUBBER.text(text) == text


def test_each_of_several_tokens_is_masked():
    mask = "[secret#databricks_api_token]"
    assert SCRUBBER.text(f"{DATABRICKS}\n{DATABRICKS},{DATABRICKS}") == f"{mask}\n{mask},{mask}"


def test_a_known_value_is_masked_where_a_table_cuts_it_short():
    value = random_text("long", 90)
    scrubber = Scrubber({}, lambda: (Secret("KEY", value),))
    assert (
        scrubber.text(f"0  {value[:46]}...\n{value[:59]}…") == "0  [secret#KEY]...\n[secret#KEY]…"
    )


@pytest.mark.parametrize(
    ("line", "value"),
    [
        (r'password: "B1g\\pw&<\"x9"', 'B1g\\pw&<"x9'),
        ("password: 'it''s B1g&pw'", "it's B1g&pw"),
        (r'PASSWORD="B1g\tpw9\"', "B1g\\tpw9\\"),
    ],
)
def test_a_quoted_value_is_masked_as_its_program_reads_it_and_in_html(line, value):
    scrubber = Scrubber({}, lambda: tuple(secrets_of(line.encode(), is_credentials_file=True)))
    spellings = (value, html.escape(value), html.escape(value, quote=False), quote_plus(value))
    assert {scrubber.text(text).lower() for text in spellings} == {"[secret#password]"}


@pytest.mark.parametrize("apostrophe", ["'\\''", "'\"'\"'"])
def test_a_known_value_is_masked_as_a_shell_quotes_it(apostrophe):
    scrubber = Scrubber({}, lambda: (Secret("DB_PASSWORD", "it's-B1g-pw9"),))
    assert scrubber.text(f"login 'it{apostrophe}s-B1g-pw9'") == "login '[secret#DB_PASSWORD]'"


def test_data_hashes_and_uuids_pass_untouched():
    texts = [(REPOSITORY / "notebooks/data/penguins.csv").read_text(), *generated(2_000).values()]
    assert [text[:60] for text in texts if SCRUBBER.text(text) != text] == []


@given(st.lists(st.integers(0, 700), max_size=12))
def test_a_stream_is_masked_as_a_whole_text_is_wherever_it_is_cut(cuts):
    scrubber = Scrubber({"NAMED": "two words"}, lambda: (Secret("pin", "pässword-1"),))
    text = f"é {TOKEN} two words a://b:{WORD}@c\n{private_key('a')}pässword-1 password={WORD} two"
    data, stream = text.encode(), scrubber.stream()
    edges = [0, *sorted(cuts), len(data)]
    parts = [stream.add(data[edges[n] : edges[n + 1]]) for n in range(len(edges) - 1)]
    masked = b"".join([*parts, stream.add(b"", is_last=True)]).decode()
    assert not found_in(masked, [TOKEN[4:10], WORD[:6], WORD[-6:], "pässword", *key_lines("a")])
    # What is passed on at once, as a word, is no more than the vendor's prefix.
    assert re.sub(r"é (g|gh|ghp)\[", "é [", masked) == scrubber.text(text)


def test_a_stream_passes_on_progress_and_binary_data_as_they_come():
    stream = SCRUBBER.stream()
    pieces = [b"Loading", b"...", b"\r50%", b"\r 10%|# | [1it/s]", b"\xff\x00\n"]
    assert list(map(stream.add, pieces)) == pieces


DJANGO = "django-insecure-7k&x(q2$v!m0)zr=8w#e+p5^t(h&9c@y4u*b1n_s6d%f3g-jal"


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("SECRET_KEY = '{}'", DJANGO),
        ('"SECRET_KEY = \\"{}\\"\\n",', DJANGO),
        ('connect(user="ada", password="{}")', "hunter2"),
        ("DB_PASSWORD: str = '{}'", "sunshine"),
        ('passphrase <- "{}"', "correct horse battery"),
        ('{{"password": "{}", "port": 5432}}', "a;b|c 9"),
        ("env['API_KEY'] = '{}'", r"it\'s<9>"),
    ],
)
def test_a_quoted_secret_is_masked_whole_in_output_however_that_is_cut(form, secret):
    text, masked = form.format(secret) + "\n", form.format("[secret#value]") + "\n"
    assert SCRUBBER.output(text) == masked
    for cut in range(len(text)):
        stream = SCRUBBER.stream()
        given = stream.add(text[:cut].encode()) + stream.add(text[cut:].encode(), is_last=True)
        assert given.decode() == masked, cut


@pytest.mark.parametrize(
    "text",
    [
        'password = "changeme"',
        '"password": "string"',
        'password = "Enter your password"',
        'api_key = "OPENAI_API_KEY"',
        'password = f"{user.name}-2024"',
        'url = "password=" + given + "&user=ada"',
        'secret = "~/keys/db1"',
        'if password == "too short 1":',
    ],
)
def test_a_literal_that_is_no_secret_is_left_in_output(text):
    assert SCRUBBER.output(text) == text


def test_no_mask_hides_a_command_in_arguments():
    command = "echo 'password='x1&rm -r data&''"
    assert SCRUBBER.clean({"command": command}) == {"command": command}
