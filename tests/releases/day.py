"""A day's work, which fills every table and folder of a store, and what must hold of it later."""

from contextlib import closing, contextmanager

from nbgate.journal import Journal
from nbgate.journal.history import Filter
from tests.reviewer.scripts import YES
from tests.support.kernel import Kernel
from tests.support.model import Model, calls, say

ORDERS, CLEANED = "id,city\n1,Zürich\n1,Zürich\n2,東京\n", "id,city\n1,Zürich\n2,東京\n"
POLICY = """
changes.keep_days = 36500
model = { url = "${MODEL_URL}", model = "scripted" }
reviewer = { url = "${MODEL_URL}", model = "judge" }
rule = [{ id = "raw", decision = "deny", writes = "raw/**", reason = "Raw data stays." }]
"""
SETUP = """
%load_ext nbgate
import nbgate

@nbgate.tool
def send(to: str) -> dict:
    print(to, file=open("sent.txt", "a"), flush=True)
    return {"ticket": 7}
"""
RUN = """
with nbgate.run("clean", intent="Drop the duplicates"):
    cleaned = nbgate.invoke("shell", {"command": "uniq orders.csv >t; mv t orders.csv"})
    sent = nbgate.invoke("send", {"to": "ops@example.org"})
print(cleaned.replayed, sent.replayed, sent.value)
"""
AGENT = "%%agent --run count --out total\nAdd up the numbers to ten, and note the sum."
NOTE = 'print(nbgate.invoke("write_file", {{"path": "notes.txt", "content": {!r}}}).decider)'
CALLS = [
    *(("shell", "ok", "user"), ("send", "ok", "user"), ("shell", "denied", "user")),
    *(("write_file", "denied", "policy"), ("shell", "ok", "policy"), ("write_file", "ok", "user")),
    *(("python", "ok", "user"), ("read_file", "ok", "reviewer")),
]


@contextmanager
def notebook(site, folder=""):
    with closing(Model()) as model:
        place = site.workspace / folder
        site.variables |= {"MODEL_URL": model.url, "JPY_SESSION_NAME": f"{place}/a.ipynb"}
        with closing(Kernel.start(site, place)) as kernel:

            def run(code, *answers):
                cell = kernel.run(code, answers)
                assert (cell.status, len(cell.prompts)) == ("ok", len(answers)), cell.text
                return cell

            run(SETUP)
            yield model, run
            kernel.manager.shutdown_kernel()
            kernel.manager = None


def work(site):
    site.policy(POLICY)
    (site.config / "jupyter_nbgate_config.json").write_text('{"NbGate": {"retention_days": 0}}')
    site.write("orders.csv", ORDERS)
    site.write("nbgate.toml", 'rule = [{ decision = "allow", writes = "out/**" }]')
    shared = site.write(site.folder / "shared/rates.txt", "1.5\n")
    with notebook(site) as (model, run):
        run("%tool trust --yes")
        run(RUN, "yes", "yes")
        run(
            'nbgate.invoke("shell", {"command": "echo later >kept.txt"}, call_id="k");',
            "no Not yet",
        )
        run('nbgate.invoke("write_file", {"path": "raw/a.csv", "content": ""});')
        run('nbgate.invoke("shell", {"command": "seq 10000"}, call_id="long");')
        run(NOTE.format("one"), "workspace")
        code = "total = sum(range(11)); open('sum.txt', 'w').write(str(total))"
        model.script(calls(("python", {"code": code})), say("It is 55."), YES)
        run(AGENT.replace("--out", "--review each --out"), "yes")
        run("%tool mode auto")
        run(f'nbgate.invoke("read_file", {{"path": "{shared}"}}, call_id="reviewed");')


def check(site, version):
    # Since 0.2.0, `%%agent` also reads the cells above it.
    rows = [row for row in site.listing("log", "--here")[::-1] if row["tool"] != "read_notebook"]
    assert [(row["tool"], row["status"], row["decider"]) for row in rows] == CALLS
    assert "Not yet" in rows[2]["reason"]
    assert site.cli("audit", "verify").returncode == 0
    assert "It is what the user asked for." in site.cli("reviewer", "show", "reviewed").stdout
    with closing(Journal(site.store, site.variables.get("NBGATE_STORE", ""))) as journal:
        for where in (Filter(path=str(site.workspace / "orders.csv")), Filter(search="uniq")):
            (cleaning,) = journal.history.page(where, 9).calls
            assert (cleaning.call_id, cleaning.files[0].path) == (rows[0]["call_id"], "orders.csv")
    with notebook(site) as (model, run):
        assert "auto" in run("%tool mode").text
        run("%tool mode ask")
        run("from nbgate.agents.chat import prompt; prompt.SYSTEM += ' A later version says more.'")
        # Other files were written after this run. That counts for each call whose reads are not
        # known: the function's, and in 0.1.0 the command's too.
        again = run(RUN, *["reuse"] * (2 if version == "0.1.0" else 1))
        assert again.printed == "True True {'ticket': 7}\n"
        assert ("notes.txt, sum.txt." if version == "0.1.0" else "have changed since") in again.text
        assert run(RUN).printed == again.printed
        assert (site.read("orders.csv"), site.read("sent.txt")) == (CLEANED, "ops@example.org\n")
        assert "It is 55." in run(AGENT).text
        assert (run("print(total)").printed, model.requests) == ("55\n", [])
        assert run(NOTE.format("two")).printed == "grant\n"
        run("%tool invoke write_file path=out/trusted.txt content=x")
        run("import hashlib; long = ''.join(f'{n + 1}\\n' for n in range(10000)).encode()")
        page = "{'sha256': hashlib.sha256(long).hexdigest(), 'offset': 9999}"
        assert "9999\n10000" in run(f"print(nbgate.invoke('read_artifact', {page}).text)").printed
        run("%tool apply k")
        run("%tool undo --run clean")
    assert (site.read("kept.txt"), site.read("orders.csv")) == ("later\n", ORDERS)
    assert site.cli("audit", "verify").returncode == 0
