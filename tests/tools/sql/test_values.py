"""DataFrames in and out, from a caller's own process."""

import pytest

TYPES = """
    from datetime import date
    from decimal import Decimal
    import pandas as pd
    query = '''SELECT CAST(9007199254740993 AS BIGINT) AS a, CAST(0.10 AS DECIMAL(12, 2)) AS a,
                      DATE '2024-02-29' AS day, TIMESTAMPTZ '2024-01-01 12:00+00' AS moment
               UNION ALL SELECT NULL, NULL, NULL, NULL'''
    result = nbgate.invoke("sql", {"query": query, "source": "shop"})
    frame = result.value
    assert list(frame.columns) == ["a", "a", "day", "moment"], result.text
    assert frame.iloc[:, 0].dtype == "Int64"
    assert frame.iloc[0, 0] == 9007199254740993 and frame.iloc[1].isna().all()
    assert frame.iloc[0, 1] == Decimal("0.10")
    assert frame.day[0].date() == date(2024, 2, 29)
    assert frame.moment[0] == pd.Timestamp("2024-01-01 12:00Z")
    rows = "SELECT * FROM generate_series(1, 336776)"
    result = nbgate.invoke("sql", {"query": rows, "source": "shop"})
    print(len(result.value), result.truncated, len(result.text) < 1000)
"""


@pytest.mark.parametrize("shop", ["duckdb", "postgres"], indirect=True)
@pytest.mark.slow
def test_the_value_is_a_dataframe_with_faithful_types_and_every_row(shop):
    assert shop.site.script(TYPES, stderr=None).splitlines()[-1] == "336776 False True"


def test_inputs_are_tables(either):
    printed = either.site.script("""
        import pandas as pd
        df = pd.DataFrame({"city": ["Oslo", "Oslo", "Lima"], "n": [1, 2, 4]})
        df["half"] = df.n.astype("float16")
        query = "SELECT city, sum(n) AS n FROM df GROUP BY city ORDER BY city"
        frame = nbgate.invoke("sql", {"query": query}, inputs={"df": df}, display=False).value
        print(frame.values.tolist(), frame.n.dtype)
        print(nbgate.invoke("sql", {"query": query}, inputs={"df": 3}, display=False).text)
    """)
    assert printed.startswith("[['Lima', 4], ['Oslo', 3]] int64\n")
    assert "`df` is not a table" in printed
