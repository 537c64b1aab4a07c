"""`[[private]]` with `share = "masked"`, through a real gate."""

import json
import re
import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pytest

from nbgate.core.events import Finished, Output, Shown
from nbgate.core.protocol import Explain
from nbgate.core.run import RunSettings
from nbgate.gate.admin import explain
from tests.privacy.canaries import COLUMNS, CUSTOMERS, CUSTOMERS_CSV, leaks, private_table, told
from tests.reviewer.scripts import YES, look
from tests.reviewer.scripts import policy as with_reviewer
from tests.support.model import Model
from tests.support.site import eventually

FILE = "data/customers/all.csv"
LOAD = f"import pandas as pd\ndf = pd.read_csv('{FILE}')\n"
FRAME = pd.DataFrame(CUSTOMERS, columns=COLUMNS)
PLACEHOLDER = re.compile(r"\[private#name\.\w+\]")


@pytest.fixture
def shop(project):
    """The table is in a workspace file that nobody has trusted."""
    project.write(FILE, CUSTOMERS_CSV)
    project.write("nbgate.toml", private_table())
    return project


def test_every_tool_gives_the_same_placeholders_and_totals_need_no_card(shop):
    results = [
        shop.call("read_file", path=FILE),
        shop.call("search", pattern="example.org", path="data"),
        shop.call("sql", query=f"FROM '{FILE}'"),
        shop.shell(f"grep --color=always -e l -e '' {FILE}"),
        shop.call("python", code=f"{LOAD}df"),
        shop.call("python", code="print(df.to_json(orient='records'))"),
    ]
    assert [result.ok for result in results] == [True] * 6
    first, *others = (PLACEHOLDER.findall(result.text) for result in results)
    assert (len(set(first)), others) == (3, [first] * 5)
    assert all("Oslo" in result.text and "400" in result.text for result in results)
    failed = shop.call("python", code="df.name.astype(int)")
    assert first[0] in failed.text
    totals = f"SELECT sum(spend), count(DISTINCT name) FROM '{FILE}' WHERE name LIKE '%e%'"
    assert "520 | 2" in shop.call("sql", query=totals).text
    assert shop.call("python", code="print(df.spend.sum(), len(df))").text == "600 3"
    assert not leaks(*map(told, [*results, failed]), shop.stored())


def test_the_users_cell_and_the_value_have_the_real_data(shop):
    query = shop.start("sql", query=f"SELECT name FROM '{FILE}'")
    assert query.result().value["rows"][2] == ["Zebulon"]
    assert query.of_kind(Shown)[0].exhibit.rows[2] == ("Zebulon",)
    command, read = shop.start("shell", command=f"cat {FILE}"), shop.start("read_file", path=FILE)
    assert not leaks(told(command.result()), told(read.result()), shop.stored())
    assert b"".join(event.data for event in command.of_kind(Output)).decode() == CUSTOMERS_CSV
    assert read.of_kind(Finished)[0].own_text == CUSTOMERS_CSV
    assert shop.gate.record(query.result().call_id).result.value is None


def test_a_query_cannot_pass_a_value_on_in_another_shape(shop):
    query = f"SELECT substr(name, 2), split_part(work_email, '.org', 1) AS e, city FROM '{FILE}'"
    text = shop.call("sql", query=query).text
    assert ("ebulon" in text, leaks(text), "Lima" in text) == (False, [], True)
    shop.write("products.csv", "id,name\n1,Kettle\n")
    joined = f"SELECT p.name FROM '{FILE}' JOIN 'products.csv' p USING (id)"
    assert "Kettle" in shop.call("sql", query=joined).text


def test_files_made_from_it_are_covered_even_after_a_restart(site, driver):
    site.policy('mode = "auto"\n' + private_table())
    site.write(FILE, CUSTOMERS_CSV)
    site.write("poem.txt", "Zebulon")
    assert driver.call("shell", {"command": f"cut -d, -f2 {FILE} > a.txt"}).ok
    assert driver.call("shell", {"command": "sort a.txt > b.txt"}).ok
    assert driver.call("shell", {"command": "mv b.txt c.txt"}).ok
    before = driver.call("read_file", {"path": "c.txt"}).text
    assert (len(PLACEHOLDER.findall(before)), leaks(before)) == (3, [])
    assert driver.call("shell", {"command": f"mv {FILE} moved.csv"}).ok
    driver.restart()
    assert not leaks(driver.call("read_file", {"path": "moved.csv"}).text)
    assert driver.call("read_file", {"path": "c.txt"}).text == before
    assert driver.call("read_file", {"path": "poem.txt"}).text == "Zebulon"


def test_a_copy_that_the_user_made_gives_no_distinctive_value_away(shop):
    shop.write("mine.txt", "Ask Ingrid Valdemarsen at bq@example.org")
    shop.write("work.ipynb", json.dumps({"text": CUSTOMERS_CSV}))
    assert not leaks(shop.shell("cat mine.txt").text, shop.shell("cat work.ipynb").text)


def test_rows_that_are_added_or_removed_are_masked_in_the_diff_and_afterwards(shop):
    removed = shop.shell(f"tail -1 {FILE}; sed -i '$d' {FILE}")
    assert PLACEHOLDER.search(removed.diff)
    shop.write(FILE, CUSTOMERS_CSV.replace("Zebulon", "Yorick"))
    assert "Yorick" not in shop.call("read_file", path=FILE).text
    assert not leaks(told(removed), shop.stored())


def test_a_card_shows_the_real_rows_and_the_store_keeps_placeholders(shop):
    shop.site.policy("")
    call = shop.start("shell", command=f"sed -i '$d' {FILE}")
    name = call.asked().confirmation_id
    eventually(lambda: shop.gate.confirmation(name).shown.complete)
    assert "Zebulon" in shop.gate.confirmation(name).shown.text(samples=True)
    assert not leaks(told(call.answer(True).result()), shop.stored())


def test_a_card_opens_though_its_masks_are_longer_than_a_cell_can_be(shop):
    shop.site.policy("")
    shop.write("notes.csv", f"id,note\n1,{'bq@example.org ' * 5}\n2,none\n")
    call = shop.start("shell", command="sed -i 2d notes.csv")
    name = call.asked().confirmation_id
    eventually(lambda: shop.gate.journal.confirmations.get(name).shown.complete)
    assert "[private#" in shop.gate.journal.confirmations.get(name).shown.text(samples=True)
    assert call.answer(True).result().ok


def test_a_function_is_replayed_with_its_real_value(site):
    site.policy('mode = "unrestricted"\n' + private_table())
    site.write(FILE, CUSTOMERS_CSV)
    code = """
        @nbgate.tool
        def enrol() -> list:
            "Enrol the next customer."
            return ["Ingrid " + "Valdemarsen"]

        for _ in range(2):
            with nbgate.run("enrolling"):
                result = nbgate.invoke("enrol", {})
            print("GOT", result.replayed, result.value, "[private#" in result.text)
    """
    lines = [line for line in site.script(code).splitlines() if line.startswith("GOT")]
    assert lines == [f"GOT {again} ['Ingrid Valdemarsen'] True" for again in (False, True)]


def test_an_undo_gives_no_rows_away(site):
    site.policy('mode = "auto"\n' + private_table())
    site.write(FILE, CUSTOMERS_CSV)
    code = f"""
        made = nbgate.invoke("shell", {{"command": "sed -i '$d' {FILE}"}})
        print("DIFF", nbgate.undo(made.call_id).diff)
    """
    diff = site.script(code).partition("DIFF")[2]
    assert (bool(PLACEHOLDER.search(diff)), leaks(diff)) == (True, [])


def test_long_output_is_masked_in_its_artifact(shop):
    result = shop.shell(f"for i in $(seq 300); do cat {FILE}; done")
    page = shop.call("read_artifact", sha256=result.artifacts[0].sha256, offset=500)
    assert PLACEHOLDER.search(page.text)
    assert not leaks(told(result), told(page), shop.stored())


def test_a_placeholder_is_never_saved_or_compared(shop):
    seen = shop.call("read_file", path=FILE).text
    query = f"SELECT count(*) FROM '{FILE}' WHERE name = '{PLACEHOLDER.findall(seen)[0]}'"
    for result in (shop.call("write_file", path=FILE, content=seen), shop.call("sql", query=query)):
        assert result.error_code == "invalid_arguments"
    assert shop.read(FILE) == CUSTOMERS_CSV


def _sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("people", connection)


def _duckdb(path):
    with closing(duckdb.connect(path)) as connection:
        connection.from_df(FRAME).create("people")


def _nested():
    return pd.DataFrame({"who": [[{"Name": r[1], "contact": {"email": r[2]}}] for r in CUSTOMERS]})


def test_every_table_format_is_read(project):
    """Each has a workspace of its own, or one file's values would mask another's."""
    savers = {
        "a.parquet": FRAME.to_parquet,
        "nested.parquet": _nested().to_parquet,
        "a.feather": FRAME.to_feather,
        "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2),
        "a.jsonl": lambda path: _nested().to_json(path, orient="records", lines=True),
        "a.csv.gz": FRAME.to_csv,
        "a.csv": lambda path: path.write_text(
            "Our customers\n\n" + CUSTOMERS_CSV.replace(",", ";").replace("name", " NAME"), "cp1252"
        ),
        "a.db": _sqlite,
        "a.duckdb": _duckdb,
    }
    project.site.policy(private_table(paths="a*"))
    for name, save in savers.items():
        folder = project.root / name.replace(".", "-")
        project.write(folder / "copy.ipynb", CUSTOMERS_CSV)
        save(folder / f"a-{name}")
        caller = project.driver.caller(folder=folder)
        text = project.driver.call("read_file", {"path": "copy.ipynb"}, caller=caller).text
        assert ("Lima" in text, leaks(text)) == (True, []), name


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("notes.txt", "Zebulon owes us", "no table format"),
        ("all.csv", CUSTOMERS_CSV + "4,Lee, Jo,x,y,1,2\n", "line 5"),
        ("all.csv", CUSTOMERS_CSV.replace("name,work_email", "who,mail"), "none of its columns"),
    ],
    ids=["text", "ragged", "other names"],
)
def test_a_file_that_cannot_be_masked_is_asked_about(shop, name, content, why):
    shop.write(f"data/customers/{name}", content)
    shop.write("data/customers/README.md", "Our customers.")
    result = shop.call("read_file", path=f"data/customers/{name}")
    assert (result.decider, why in result.text, leaks(told(result))) == ("headless", True, [])
    assert shop.call("read_file", path="data/customers/README.md").ok
    shop.write("work.ipynb", CUSTOMERS_CSV)
    assert not leaks(told(shop.call("read_file", path="work.ipynb")))


def test_a_result_from_before_the_table_was_written_is_masked_when_it_is_replayed(project):
    project.write(FILE, CUSTOMERS_CSV)

    def step():
        run = project.gate.open_run(project.caller, RunSettings(name="again"))
        arguments = {"command": f"cat {FILE}; echo x >> log.txt"}
        return project.driver.call("shell", arguments, caller=project.caller, run_id=run)

    assert leaks(step().text)
    project.site.policy('mode = "auto"\n' + private_table())
    again = step()
    assert (again.replayed, leaks(told(again))) == (True, [])


def test_the_reviewer_gets_placeholders(shop):
    with closing(Model()) as model:
        shop.site.policy(with_reviewer(model))
        model.script(look(f"cat {FILE}"), YES)
        outside = str(shop.site.folder / "for-the-reviewer.txt")
        assert shop.call("write_file", path=outside, content="Dear Ingrid Valdemarsen").ok
    sent = json.dumps([request.body for request in model.requests], ensure_ascii=False)
    assert ("Lima" in sent, leaks(sent)) == (True, [])


def test_explain_names_the_table_for_a_call_that_could_read_it(shop):
    def notices(tool, **arguments):
        query = Explain(caller=shop.caller, tool=tool, arguments=arguments, run_id="r")
        return " ".join(explain.explain(shop.gate.services, query).notices)

    said = "nbgate.toml:1): for data/customers/**, the model gets placeholders for the values of"
    assert said in notices("read_file", path=FILE)
    assert said in notices("python", code="1")
    assert notices("read_file", path="other.csv") == ""


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('[[private]]\ncolumns = "name"', "either `paths` or `source`"),
        ('[[private]]\npaths = "a"', "needs `columns`"),
        ('[[private]]\npaths = "a"\ncolumn = "name"', "columns"),
        ('[[private]]\npaths = "a\\\\b"\nshare = "ask"', "separated by /"),
        ('[private]\npaths = "a"', "[[private]], in double brackets"),
    ],
)
def test_a_wrong_table_stops_every_call(project, table, problem):
    project.write("nbgate.toml", table)
    result = project.call("list_files")
    assert (result.status, problem in result.text) == ("denied", True), result.text
