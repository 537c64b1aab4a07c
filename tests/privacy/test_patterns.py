"""Secrets that are known by their shape, and the ordinary text that must pass untouched."""

import base64
import hashlib
import html
import json
import re
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.false_alarms import generated
from nbgate.core.diff import Section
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


def streamed(text, cuts):
    data, stream = text.encode(), SCRUBBER.stream()
    parts = [stream.add(data[a:b]) for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
    return b"".join([*parts, stream.add(b"", is_last=True)]).decode()


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("form", ["{}\n", "{}\r\n", "key.pem:7:{}\n", "     7\t{}\n", "{}\\n"])
def test_a_keys_tail_is_masked_in_a_stream_wherever_it_is_cut(form, count):
    lines = [form.format(line) for line in private_key("a").splitlines()[-count:]]
    text = "".join(["The end of it:\n", *lines, "done\n"])
    masked = SCRUBBER.output(text)
    assert not found_in(masked, key_lines("a"))
    by_line = [text.index(line) for line in lines]
    for cuts in (by_line, *([cut] for cut in range(by_line[0] + 24, len(text), 3))):
        assert streamed(text, cuts) == masked, cuts


@pytest.mark.parametrize("first", [0, -4])
@pytest.mark.parametrize(
    "shown",
    [
        str,
        lambda lines: str([f"{line}\n" for line in lines]),
        lambda lines: str([f"{line}\n".encode() for line in lines]),
        json.dumps,
        lambda lines: "".join(f"{number}:{line}\n" for number, line in enumerate(lines)),
        lambda lines: "".join(f"{number}-{line}\n" for number, line in enumerate(lines)),
    ],
    ids=["splitlines", "readlines", "bytes", "json", "grep", "context"],
)
def test_a_key_is_masked_as_a_list_and_with_line_numbers(shown, first):
    text = shown(private_key("a").splitlines()[first:])
    assert found_in(text, key_lines("a"))
    assert not found_in(SCRUBBER.output(text), key_lines("a"))
    assert not found_in(streamed(text, [len(text) // 2]), key_lines("a"))


@pytest.mark.parametrize(
    ("form", "secret", "mask"),
    [
        ("postgresql://ana:{}@db.example.org/shop", "Kq7&vR2m;9Zp", "url_password"),
        ("'mysql://ana:{}@db.example.org'", "Xy7|horse9", "url_password"),
        ("[db]\r\npassword = {}\r\n", "Old7 horse & 9x!", "value"),
        ("  password: {} # mine\n", "old horse & 9x!", "value"),
        ("[db]\rpassword = {} \t\rport = 1", "Old7 horse & 9x!", "value"),
        ("db_password: {}", "Tr0ub4dor&3 horse", "value"),
    ],
)
def test_output_has_no_password_with_operators_or_spaces(form, secret, mask):
    assert SCRUBBER.output(form.format(secret)) == form.format(f"[secret#{mask}]")


@pytest.mark.parametrize(
    "text",
    [
        "jdbc:sqlserver://db.example.org:1433;user=ana@example.org",
        "password = pw1 or pw2",
        "password = part1 + part2",
        "Password: at least 8 characters",
        "password: str | None",
    ],
)
def test_code_and_prose_about_passwords_stay(text):
    assert SCRUBBER.output(text) == text


def test_other_base64_stays_readable_and_is_held_only_until_it_ends_or_is_too_long_for_a_key():
    text = base64.encodebytes(hashlib.shake_256(b"picture").digest(30_000))
    stream = SCRUBBER.stream()
    early = stream.add(text)
    assert len(text) - len(early) < 17_000
    assert early + stream.add(b"That is all.\n") == text + b"That is all.\n"
    lines = [DATABRICKS[4:].encode() + b"\n", b"Training\n", b"RandomForest\n", b"data/raw\n"]
    assert list(map(stream.add, lines)) == lines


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
        ("TOKEN='{}'", "a&b c"),
        ("password={}", "ab;cd$ef"),
        ("+  api_key: {}", "a&b|c9"),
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
        "token = 'R&D 2024'; eos_token='a|b 1'; START_TOKEN = 'startseq'",
        "password=settings.password;",
    ],
)
def test_a_literal_that_is_no_secret_is_left_in_output(text):
    assert SCRUBBER.output(text) == text


def in_file(path):
    return lambda text: {"path": path, "content": text}


def in_diff(name):
    return lambda text: Section(name=name, fate="modified", unified=f"@@ -7 +7 @@\n+{text}\n")


def in_shell(text):
    return {"command": text}


def in_python(text):
    return {"code": text}


@pytest.mark.parametrize(
    ("field", "form", "secret"),
    [
        (in_shell, "TOKEN='{}' ./run", "a&b c"),
        (in_shell, 'cd "$HOME/a b" # it\'s\nexport A=1 PGPASSWORD="{}"; psql', "a;b|c 9"),
        (in_shell, "ls >out && env A='x' \\\n  API_KEY='{}' ./run", WORD + ";rest"),
        (in_python, "# é\nconnect(user='é', password='{}')", "a;b|c 9"),
        (in_python, "password = '{}'\nconnect(password=password)", "ab;cd$ef"),
        (in_python, 'os.environ["HF_TOKEN"] = "{}"', "a&b c"),
        (in_file("settings.py"), "SECRET_KEY = '{}'\n", DJANGO),
        (in_file("db.ini"), "[db]\r\npassword={}\r\n", "ab;cd$ef"),
        (in_file("db.json"), '{{\n  "password": "{}",\n  "port": 1\n}}', "a;b|c 9"),
        (in_diff("conf/db.yaml"), "  password: {} # mine", "ab;cd$ef"),
        (in_diff("db.toml"), "password = '{}'", "a&b c"),
        (in_diff("a.py"), "    db = connect(password='{}')", "a&b c"),
        (in_diff("a.py"), '    "password": "{}",', "a&b c"),
    ],
    ids=range(13),
)
def test_a_value_that_cannot_be_code_is_masked_whole_in_arguments_and_diffs(field, form, secret):
    masked = field(form.format("[secret#value]"))
    assert SCRUBBER.clean([field(form.format(secret))]) == [masked]
    assert SCRUBBER.clean(masked) is masked


@pytest.mark.parametrize(
    ("field", "text"),
    [
        (in_shell, "password=ab;rm$IFS-r"),
        (in_shell, "echo 'password='x1&rm -r data&''"),
        (in_shell, "echo '\npassword='x1&rm -r data&'\n'"),
        (in_shell, "echo \\' '\npassword='x1&rm -r data&'\n'"),
        (in_shell, "eval password='x1;rm -r data'"),
        (in_shell, "eval \\\npassword='x1;rm -r data'"),
        (in_shell, "eval >&a=b password='x1;rm -r data'"),
        (in_shell, "ssh host run --password='x1;rm -r data'"),
        (in_shell, "sh <<E\n$a\\\npassword='x1;rm -r data'\nE"),
        (in_shell, 'password="x1$(rm -r data)"'),
        (in_shell, "password='x1;rm -r data'; sh -c \"$password\""),
        (in_python, "os.system('''\neval password='x1;rm -r data'\n''')"),
        (in_shell, "TOKEN='x1;rm -r data' env | cut -d= -f2 | /bin/sh"),
        (in_shell, "TOKEN='x1;rm -r data' awk 'BEGIN {system(ENVIRON[\"TOKEN\"])}'"),
        (in_python, "os.system(dict(password='x1;rm -r data').popitem()[1])"),
        (in_python, "password = 'x1;wipe(1)'\nexec([*globals().values()][-1])"),
        (in_python, "print('password='*os.remove(a1)*'')"),
        (in_python, "password = 'x1;rm -r data'\nos.system(password)"),
        (in_python, "a = {'password': 'x1;rm -r data'}\nos.system(a.get('password'))"),
        (in_file("run.sh"), "password=x1;reboot"),
        (in_file("run.js"), "/password='a/;wipe(1);/a'/"),
        (in_file("a.yml"), "run: |\n  password: x1||reboot"),
        (in_file("package.json"), '"secret": "x1;rm -r data"'),
        (in_diff("a.yml"), "  password=x1;reboot"),
        (in_diff("a.py"), "eval password='x1;rm -r data'"),
        (in_diff(".github/a.yml"), "  password: x1||reboot"),
    ],
    ids=range(26),
)
def test_no_mask_hides_a_command_in_arguments_or_diffs(field, text):
    assert SCRUBBER.clean(field(text)) == field(text)


def test_a_commands_secret_is_masked_where_it_is_quoted_but_not_where_it_may_be_code():
    scrubber, assignment = Scrubber({}), "TOKEN='x1;rm -r data'"
    scrubber.add_arguments({"command": f"{assignment} env >run.sh"})
    assert scrubber.text(f"run {assignment} env") == "run TOKEN='[secret#value]' env"
    written = in_diff("run.sh")("TOKEN=x1;rm -r data")
    assert scrubber.clean(written) == written
    scrubber, twice = Scrubber({}), {"command": f"{assignment}; TOKEN=x1;rm -r data"}
    scrubber.add_arguments(twice)
    assert scrubber.clean(twice) == {"command": "TOKEN='[secret#value]'; TOKEN=x1;rm -r data"}
