import json

import pytest

from tests.policy.confining.test_bounds import accesses

SECRET = "c2VjcmV0+c2VjcmV0/dA=="


@pytest.mark.parametrize(
    "content",
    [
        f"[default]\r\nregion = us-east-1\r\naws_secret_access_key = {SECRET}\r\n",
        f"export TOKEN='{SECRET}' # mine\nDB_HOST=example.org",
        f"prod:\n  type: postgres\n  password: {SECRET}\n",
        f"machine example.org login adalovelace password {SECRET}",
        f"example.org:5432:birds:ada:{SECRET}",
        f'url = "postgresql://ada:{SECRET}@example.org/birds"',
        f"12:00 logged in\n{SECRET}\n",
        f"{SECRET}\n".encode("utf-16"),
        f'// mine\n{{"type": "service_account", "key": "{SECRET}",}}',
        '{\n  "user": "ada",\n  "key": "' + SECRET.replace("/", "\\/") + '",\n}',
        json.dumps({"type": "service_account", "key": f"-----BEGIN-----\n{SECRET}\n-----END-----"}),
    ],
)
def test_the_secret_in_a_file_is_found_and_its_plain_settings_are_left(world, content):
    world.user('[credentials.lake]\nfiles = ["~/.lake"]')
    world.put(world.home / ".lake/file", content)
    assert list(world.policy.secrets.values()) == [SECRET]


def test_a_file_that_changes_is_read_again(world):
    world.user('[credentials.lake]\nfiles = ["*.token"]')
    for secret in ("first-secret", "other-secret"):
        world.put("a.token", secret)
        assert world.policy.secrets == {"lake.secret": secret}


def test_a_lent_file_is_readable_and_its_neighbours_stay_hidden(world):
    world.user('[credentials.lake]\nfiles = [".env", "~/.aws/credentials"]')
    paths = [world.put(p) for p in (".env", ".env.local", world.home / ".aws/credentials")]
    lent = [world.policy.borrowing("lake")]
    assert accesses(world, *paths) == "hidden hidden hidden"
    assert accesses(world, *paths, widen=lent) == "read_only hidden readable"


def test_neither_the_store_nor_what_a_link_in_the_workspace_leads_to_is_lent(world):
    paths = [world.put(world.home / ".ssh/id"), world.put(world.top / "store/journal")]
    world.user(f'[credentials.lake]\nfiles = ["key", "{paths[1]}"]')
    (world.root / "key").symlink_to(paths[0])
    assert accesses(world, *paths, widen=[world.policy.borrowing("lake")]) == "hidden hidden"
