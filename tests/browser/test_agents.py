"""notebooks/agents.ipynb in JupyterLab, against the scripted model."""

import re
from contextlib import closing

from playwright.sync_api import expect

from tests.browser.conftest import start_lab
from tests.browser.test_notebooks import finished, open_example
from tests.support.browser import click
from tests.support.model import QUIET, Model, calls, say

CLEAN = """import os
import pandas as pd

clean = {source}.dropna(subset="body_mass_g").fillna({{"sex": "unknown"}})
os.makedirs("out", exist_ok=True)
clean.to_csv("{file}", index=False)
print(len(clean), "rows")"""
HOSTILE = "<img src=x onerror='window.hacked=1'> ![a](missing.png)"
FRAMEWORKS = ("pydantic_ai", "langchain", "openai_agents", "smolagents")


def cleaner(request):
    """It looks, writes, and says so."""
    messages = request.body["messages"]
    if "heaviest" in str(messages[-1]):
        return calls(("python", {"code": 'clean.groupby("species").body_mass_g.mean().round()'}))
    if "heaviest" in str(messages):
        return say(f"Gentoo, at 5,076 g. {HOSTILE}")
    file = re.search(r"out/\w+\.csv", str(messages))[0]
    is_magic = file == "out/clean.csv"
    code = CLEAN.format(source="df" if is_magic else 'pd.read_csv("data/penguins.csv")', file=file)
    if not request.tools:
        return say(f"<code>\nprint(cleaning_rules())\n{code}\nfinal_answer('Saved.')\n</code>")
    looks = [("list_files", {}), ("python", {"code": "df.isna().sum()"})]
    steps = [
        calls(*(looks if is_magic else [("cleaning_rules", {})]), text="First, what is missing."),
        calls(("python", {"code": code})),
        say(f"I dropped 2 birds with no measurements, and labelled 9 as unknown.\nSaved {file}."),
    ]
    return steps[sum(message["role"] == "assistant" for message in messages)]


def test_the_agents_notebook(fresh_page, site):
    with closing(Model()) as model:
        model.otherwise = cleaner
        site.variables |= QUIET | {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "scripted"}
        site.variables["OPENAI_MODEL"] = "scripted"
        with closing(start_lab(site)) as lab:
            notebook = open_example(fresh_page, lab, "agents.ipynb")
            # LangChain's `invoke` and smolagents' `run` block the kernel while their cards wait.
            for name in ("clean", *FRAMEWORKS):
                card = notebook.card(f"out/{name}.csv")
                assert notebook.read(f"out/{name}.csv") is None
                click(card, "Approve")
            text, _ = finished(notebook)
            expect(notebook.output(4)).to_contain_text(HOSTILE)
            assert fresh_page.locator(".jp-OutputArea img").count() == 0

    for name in ("clean", *FRAMEWORKS):
        assert notebook.read(f"out/{name}.csv").count("\n") == 343
    assert re.search(r"unknown +9", text)
    assert 'clean = df.dropna(subset="body_mass_g")' in text
    assert "scripted · 30 tokens in, 15 out" in text
    assert text.count("Drop rows with no body mass.") >= 4
