import json
import os
import sysconfig
import venv
from contextlib import closing

import pytest

from tests.docs.pages import PAGES
from tests.docs.reader import Reader
from tests.support.model import QUIET, Model
from tests.support.receiver import Receiver
from tests.support.server import TOKEN, Server
from tests.support.site import Site


def add_kernel(site):
    """In an environment of its own that borrows this one's packages, since a page installs one."""
    prefix = site.folder / "venv"
    venv.create(prefix, symlinks=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    borrowed = sysconfig.get_path("purelib")
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({borrowed!r})")
    argv = [str(prefix / "bin/python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Reader", "language": "python"}
    site.write(site.store.parent / "kernels/reader/kernel.json", json.dumps(spec))


@pytest.fixture(scope="module")
def webhook():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def shared_reader(tmp_path_factory, webhook, cluster):
    with closing(Site(tmp_path_factory.mktemp("manual"))) as site, closing(Model()) as model:
        add_kernel(site)
        site.write(site.folder / "operator/nbgate.toml", "")
        site.write(site.folder / "shared/ids.txt", "1\n2\n")
        (site.folder / "wheels").mkdir()
        site.variables |= QUIET | {
            "OPENAI_BASE_URL": model.url,
            "NBGATE_OPERATOR_DIR": str(site.folder / "operator"),
            "NBGATE_WEBHOOK": webhook.url,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_FIND_LINKS": str(site.folder / "wheels"),
            "PIP_NO_DEPS": "1",
            "PIP_NO_INDEX": "1",
            "TOKEN": TOKEN,
            "WAREHOUSE_URL": cluster.url(cluster.new_database()),
        }
        secrets = ("OPENAI_API_KEY", "MODEL_KEY", "REVIEWER_KEY", "TICKETS_KEY", "WIKI_TOKEN")
        for name in (*secrets, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            site.variables[name] = f"secret-{name.lower()}"
        with closing(Server(site)) as server, closing(server.kernel("reader")) as kernel:
            yield Reader(site, server, kernel, model)


@pytest.fixture
def page(shared_reader, request):
    """At the top of the page that the test is named after."""
    shared_reader.open(PAGES[request.node.name.removeprefix("test_")])
    failures = request.session.testsfailed
    yield shared_reader
    if request.session.testsfailed == failures:
        assert [block.place for block in shared_reader.left] == [], "no test takes these blocks"
