"""Work that fills what stores have gained in 0.2.0, in a workspace of its own, and its checks."""

import random
from contextlib import closing, contextmanager

from tests.releases import day
from tests.support.postgres import Postgres, sql

LARGE = random.Random(1).randbytes(50_000).hex().encode() * 3 + b"\n" * 2_000_000
PHOTOS = {f"photos/{number}.txt": f"photo {number}\n" for number in range(300)}
SCANS = {f"scans/{number}.txt": f"scan {number}\n" for number in range(300)}
POLICY = 'mode = "auto"\nsource.shop.url = "${SHOP_URL}"'
SETUP = """
def call(tool, text, name, **more):
    argument = {"shell": "command", "python": "code", "sql": "query"}[tool]
    result = nbgate.invoke(tool, {argument: text, **more}, call_id=name)
    assert result.ok, result.text
    return result
"""
FIT = """
with nbgate.run("fit"):
    code = "import fractions; rate = fractions.Fraction(open('rate.txt').read()) * 2"
    fitted = call("python", code + "; print(rate, file=open('fit.txt', 'a'), flush=True)", None)
    print(fitted.replayed, call("python", "rate", None).text)
"""
DRAFT = """
with nbgate.run("drafted", review="end"):
    call("shell", "echo one >draft.txt", None)
    call("shell", "echo two >>draft.txt", None)
"""


@contextmanager
def notebook(site, prices):
    """With a server whose one table has these prices."""
    with closing(Postgres()) as cluster:
        url, port = cluster.url(cluster.new_database()), str(cluster.port)
        # Undo wants the same URL, and the port differs each time.
        site.variables |= {"SHOP_URL": url.replace(f":{port}/", "/"), "PGPORT": port}
        sql(url, "CREATE TABLE public.items (id int PRIMARY KEY, price numeric)")
        sql(url, f"INSERT INTO public.items VALUES {prices}")
        with day.notebook(site, "lab") as (_, run):
            run(SETUP)
            yield url, run


def work(site):
    files = {"nbgate.toml": POLICY, "rate.txt": "1/3", "old/a.txt": "a\n", **PHOTOS, **SCANS}
    for name, content in files.items():
        site.write(f"lab/{name}", content)
    for name in ("log.txt", "gone.txt"):
        (site.workspace / "lab" / name).write_bytes(LARGE)
    with notebook(site, "(1, 2.50), (2, 4)") as (_, run):
        run("%tool trust --yes")
        run('call("shell", "echo more >>log.txt", "append");')
        run('call("shell", "rm -r gone.txt photos", "remove");')
        run('call("shell", "mv old new", "rename");')
        run('call("shell", "mv scans filed", "listed");')
        run('call("shell", "echo x >x.txt; echo y >y.txt", "pair");\n%tool undo pair x.txt')
        run('call("sql", "UPDATE items SET price = price * 2", "rows", source="shop");', "yes")
        run(FIT)
        run("%tool mode ask")
        run(DRAFT, "no")


def check(site):
    def read(name):
        return site.read(f"lab/{name}")

    with notebook(site, "(1, 5.00), (2, 8)") as (url, run):
        assert (run(FIT).printed, read("fit.txt")) == ("True Fraction(2, 3)\n", "2/3\n")
        assert "rate.txt" in run("%tool why fit.txt").text
        run("%tool review drafted", "yes")
        assert read("draft.txt") == "one\ntwo\n"
        for name in ("append", "remove", "rename", "listed", "pair", "rows"):
            run(f"%tool undo {name}")
        prices = sql(url, "SELECT price::text FROM public.items ORDER BY id")
    assert prices == [("2.50",), ("4",)]
    assert read("log.txt") == read("gone.txt") == LARGE.decode()
    assert {name: read(name) for name in PHOTOS | SCANS} == PHOTOS | SCANS
    assert [read(name) for name in ("old/a.txt", "x.txt", "y.txt")] == ["a\n", None, None]
