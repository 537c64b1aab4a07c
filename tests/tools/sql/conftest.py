import sqlite3

import duckdb
import pytest

from tests.tools.sql.sql_harness import ORDERS, Desk


@pytest.fixture
def desk(driver):
    return Desk(driver)


@pytest.fixture(params=["bubblewrap", "landlock"])
def either(desk, request):
    """A desk on each backend."""
    desk.configure(backend=request.param)
    return desk


@pytest.fixture
def shop(desk, request):
    """A desk whose source `shop` has the table `orders`. Files lie outside the workspace."""
    kind, _, variant = getattr(request, "param", "postgres").partition("-")
    desk.kind = kind
    if kind == "postgres":
        cluster = request.getfixturevalue("cluster")
        name = cluster.new_database()
        desk.connect, url = lambda: cluster.connect(name), cluster.url(name, variant)
    else:
        desk.file = file = desk.site.folder / "share" / "shop.db"
        file.parent.mkdir()
        url = f"{kind}:///{file}"
        opens = {"sqlite": lambda: sqlite3.connect(file, isolation_level=None)}
        desk.connect = opens.get(kind, lambda: duckdb.connect(file))
        desk.configure(backend=variant or "auto")
    desk.configure(url=url)
    desk.direct(*ORDERS)
    return desk
