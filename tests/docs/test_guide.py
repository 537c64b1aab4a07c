"""Each test follows a chapter of the guide from the top, and must take every block in it."""

import runpy
import shutil
from contextlib import chdir

from tests.docs import by_hand
from tests.support.model import calls, say
from tests.support.postgres import sql
from tests.support.site import REPOSITORY

APPROVE = "approve"
COUNT = ("sql", {"query": "SELECT count(*) FROM 'data/penguins.csv'"})
CLEAN = """import pandas as pd

birds = pd.read_csv("penguins.csv").dropna(subset="body_mass_g")
birds["body_mass_g"] /= 1000
birds.to_csv("penguins.csv", index=False, na_rep="NA")"""


def test_guide_try_it(page):
    by_hand.check(page.take("sh"))
    page.cell()
    page.shows(page.latest()["stdout"])
    page.cell()
    page.cell(APPROVE)
    assert "11 rows removed" in page.latest()["diff"]
    assert page.rows("penguins.csv") == 333
    page.cell()
    assert page.rows("penguins.csv") == 344
    assert "staged" in page.cell().text


def test_guide_clean_a_file(page):
    page.policy(trusted=False)
    assert "is trusted" in page.cell().text
    page.cell()
    page.model.script(calls(("python", {"code": CLEAN})), say("Done."))
    page.cell(APPROVE)
    assert page.cards[0]["kind"] == "draft"
    assert "2 rows removed" in page.told()[0]
    assert "÷ 1,000" in page.told()[0]
    assert page.rows("penguins.csv") == 342

    page.cell()
    code = "summary = df.groupby('species').mean(numeric_only=True)"
    page.model.script(calls(("python", {"code": code})), say("Done."))
    page.cell()
    assert page.value("round(float(summary.body_mass_g.Gentoo), 2)") == 5.08


def test_guide_review_a_draft(page):
    shutil.copy(REPOSITORY / "notebooks/cleaning_task.py", page.site.workspace)
    kept = ["survey/penguins.csv", "survey/README.md", "survey/by_species.csv"]
    page.cell(("approve", {"only": kept}))
    page.shows(page.cell().printed)
    assert page.site.read("survey/export_2007.csv")
    page.cell()
    assert page.site.read("survey/export_2007.csv") is None


def test_guide_undo(page):
    page.cell(APPROVE)
    page.cell()
    assert (page.rows("a.csv"), page.site.read("b.csv")) == (3, None)

    page.cell(APPROVE, APPROVE)
    page.cell()
    page.run("_r = __import__('nbgate').undo(run='split')")
    assert "gentoo.csv" in page.value("_r.text")
    assert page.site.read("adelie.csv").count("Adelie") == 152
    page.cell()
    assert page.site.read("adelie.csv") is None
    assert page.site.read("gentoo.csv").endswith(",2010\n")

    assert "└─ data/penguins.csv" in page.cell().text


def test_guide_your_own_agent(page):
    page.terminal()
    assert page.site.read("opencode.json") is None

    mail = ("send_report", {"to": "ada@example.org"})
    page.model.script(*[calls(COUNT), calls(mail), say("Sent.")] * 2)
    page.cell(APPROVE)
    assert page.cards[0]["tool"] == "send_report"
    assert "344" in page.told()[0]
    assert page.told()[1] == "Sent to ada@example.org."
    page.again()
    assert page.latest()["replayed"]

    page.model.script(calls(COUNT), say("There are 344."))
    assert page.cell().printed == "There are 344.\n"
    assert "344" in page.told()[0]

    page.cell()
    assert page.call("island_code", name="Dream")["text"] == "DRM"


def test_guide_protect_data(page):
    page.policy(trusted=False)
    page.shows(page.cell().printed)
    assert "Outcome: deny" in page.cell().text

    page.cell()
    page.policy(trusted=False, adds=True)
    shown = page.cell()
    assert "Ingrid Valdemarsen" in shown.text
    assert "Oslo,120" in shown.printed
    assert "Ingrid" not in shown.printed
    assert "example.org" not in shown.printed


def test_guide_databases(page):
    def select(query):
        return sql(page.site.variables["WAREHOUSE_URL"], query)

    page.cell()
    assert page.value("int(counts.n.sum())") == 344
    page.policy()
    page.cell(APPROVE)

    page.cell(APPROVE)
    assert select("SELECT id FROM public.sightings") == [(1,)]
    page.cell()
    assert select("SELECT count(*) FROM public.sightings") == [(4,)]

    for _ in range(3):
        page.cell(APPROVE)
    assert select("SELECT score FROM public.birds ORDER BY id") == [(0.1,), (0.2,), (0.3,)]

    page.policy(adds=True)
    assert page.call("sql", query="DROP TABLE sightings", source="warehouse")["status"] == "denied"


def test_guide_unattended(page):
    page.policy()
    page.cell()
    page.again()
    assert page.site.read("counts.log") == "345 data/penguins.csv\n"

    call = page.server.invoke("shell", {"command": "rm counts.log"}).json
    page.swaps["3f9c2a7d41b06e58"] = call["confirmation_id"]
    page.swaps["2026-03-01 14:00:00"] = "..."
    page.terminal()
    assert page.server.result(call["call_id"])["decider"] == "user"
    assert page.site.read("counts.log") is None
    page.terminal()


def test_a_tour_adds_its_rules_and_keeps_the_users_own(tmp_path):
    add = runpy.run_path(str(REPOSITORY / "notebooks/policy_file.py"))["add"]
    own, rule = '[model]\nmodel = "mine"\n', '[[rule]]\ndecision = "deny"\nwrites = "data/**"\n'
    (tmp_path / "nbgate.toml").write_text(own)
    with chdir(tmp_path):
        add(rule)
        add(rule)
    assert (tmp_path / "nbgate.toml").read_text() == f"{own}\n{rule}"
