import json

import pytest

from nbgate.core.events import Shown


def shown(python, code):
    call = python.start(code)
    return call.result(), [event.exhibit for event in call.of_kind(Shown)]


def test_plots_go_to_the_person_once_and_the_model_gets_words(on_each):
    result, (first, second) = shown(
        on_each,
        """
        import matplotlib.pyplot as plt
        plt.plot([1, 2], label="Adelie"); plt.legend(); plt.title("Mass"); plt.xlabel("year")
        plt.show()
        figure, _ = plt.subplots(1, 2)
        figure
        """,
    )
    assert first.data.startswith(b"\x89PNG")
    assert second.data.startswith(b"\x89PNG")
    assert result.text.split("\n") == [
        '[Shown to the user: A plot: title "Mass", x "year", legend "Adelie"]',
        "[Shown to the user: A plot with 2 axes]",
    ]
    assert len(shown(on_each, "plt.hist([1]);")[1]) == 1
    assert shown(on_each, "1")[1] == []
    result, exhibits = shown(on_each, r"plt.title('$\\nope$');")
    assert (result.status, exhibits, on_each("1").text) == ("error", [], "1")


def test_images_are_shown_and_markup_is_not(python):
    result, exhibits = shown(
        python,
        """
        from IPython.display import HTML, Image, Javascript, Markdown, display
        import PIL.Image
        image = PIL.Image.new("CMYK", (5000, 20))
        image.show()
        image.convert("RGB").save("a.png")
        display(Image("a.png"), HTML("<b>x</b>"), Javascript("go()"), Markdown("**bold**"))
        """,
    )
    assert [exhibit.kind for exhibit in exhibits] == ["picture", "picture"]
    assert exhibits[0].caption == "An image of 5,000 by 20 pixels"
    assert "[HTML cannot be shown." in result.stdout
    assert result.stdout.endswith("**bold**\n")
    assert len(result.text) < 400


def test_tables_show_their_corners_to_both(python):
    code = (
        "import pandas as pd\npd.DataFrame({'mass': [1 / 3, None]}, pd.Index(['a', 'b'], name='k'))"
    )
    result, (table,) = shown(python, code)
    assert (table.columns, table.rows) == (("k", "mass"), (("a", "0.333333"), ("b", "nan")))
    assert result.text == "k      mass\na  0.333333\nb       nan\n[2 rows, 1 column]"

    result, tables = shown(
        python,
        """
        import numpy as np, polars as pl, pyarrow as pa
        display(pd.DataFrame(np.zeros((100_000, 100), "int8")))
        display(pd.Series(pd.to_datetime(["2024-01-31", None]), name="day"), pd.DataFrame())
        display(pl.DataFrame({"a": ["<b>"]}), pl.Series("s", [1]), pa.table({"a": [None]}))
        display(pl.DataFrame({"a": []}), pd.DataFrame({"a": []}))
        pd.DataFrame({"k": [1], "j": ["a"], "v": [2]}).groupby(["k", "j"]).sum().style
        """,
    )
    assert (len(tables[0].rows), len(tables[0].columns)) == (11, 32)
    assert (tables[0].rows[-1][0], tables[0].caption) == ("99999", "100,000 rows, 100 columns")
    assert [table.rows for table in tables[1:]] == [
        (("0", "2024-01-31"), ("1", "NaT")),
        (),
        (("<b>",),),
        (("1",),),
        (("None",),),
        (),
        (),
        (("1", "a", "2"),),
    ]


def framed(message):
    body = json.dumps(message).encode()
    return len(body).to_bytes(4) + body


@pytest.mark.parametrize(
    "data",
    [
        b"\xff\xff\xff\xff",
        b"\0\0\0\2{]",
        framed({}),
        framed({"exhibit": {"kind": "html", "data": "<script>"}}),
        framed(
            {"exhibit": {"kind": "picture", "mime": "image/svg+xml", "data": "", "caption": ""}}
        ),
        framed({"exhibit": {"kind": "table", "columns": ["a"], "rows": [[]], "caption": ""}}),
        framed({"exhibit": {"kind": "table", "columns": [], "rows": [], "caption": "x" * 9_000}}),
        framed({"done": {"failure": None, "count": 1, "names": ["x" * 9_000]}}),
    ],
    ids=range(8),
)
def test_a_worker_that_sends_anything_else_is_stopped(python, data):
    result, exhibits = shown(python, f"import os; os.write(3, {data!r});")
    assert (result.status, exhibits) == ("error", [])
    assert "wrote to its channel to the gate, and its variables are gone" in result.text


def test_data_that_only_claims_to_be_a_picture_is_not_shown(python):
    result, exhibits = shown(python, "class A:\n    def _repr_png_(self): return b'<svg>'\nA()")
    assert (result.text, exhibits) == ("[Not shown, because its data is not image/png.]", [])
