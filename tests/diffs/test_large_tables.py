"""The shortcuts for large tables give what the plain ways give."""

import io
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbgate.diffs.inside.engine import matching, storage
from nbgate.diffs.inside.engine.storage import Selection, as_mask
from nbgate.tables.columnar import read_parquet
from tests.diffs.direct import SAME


@pytest.mark.parametrize("kinds", [50, 30_000, 2**63])
@pytest.mark.parametrize("multiplier", [matching._MIX, np.uint64(1)])
def test_equal_codes_are_paired_in_their_order(monkeypatch, kinds, multiplier):
    # Unscrambled, small codes all agree in the bits that are sorted.
    monkeypatch.setattr(matching, "_MIX", multiplier)
    random = np.random.default_rng(kinds)
    pool = random.integers(0, kinds, 60_000).astype(np.uint64)
    old, new = pool[:40_000], random.permutation(pool[5_000:])
    waiting = defaultdict(list)
    for place, code in reversed(list(enumerate(new.tolist()))):
        waiting[code].append(place)
    pairs = {n: waiting[code].pop() for n, code in enumerate(old.tolist()) if waiting[code]}
    before, after = Counter(old.tolist()), Counter(new.tolist())
    olds, news, repeated = matching.match(old, new)
    assert dict(zip(olds.tolist(), news.tolist(), strict=True)) == pairs
    assert repeated.tolist() == [before[code] > 1 for code in old.tolist()]
    alone = {n: m for n, m in pairs.items() if before[old[n]] == after[old[n]] == 1}
    assert dict(zip(*matching.match_unique(old, new), strict=True)) == alone


@pytest.mark.parametrize("count", [0, 3, 1_200, 70_000])
@pytest.mark.parametrize("order", [np.sort, np.array])
def test_rows_are_picked_as_arrow_picks_them(count, order):
    texts = pa.array([None if n % 7 == 0 else "é" * (n % 11) + str(n) for n in range(80_001)])
    rows = order(np.random.default_rng(count).permutation(80_000)[:count])
    for whole in (texts, texts.is_null(), texts.drop_null().take([0, 1, 2] * 26_667)):
        column = pa.chunked_array([whole[1:9], whole[9:9], whole[9:50_000], whole[50_000:]])
        assert Selection(rows).of(column).equals(column.take(rows))
        assert Selection(rows).of(pa.chunked_array([whole[1:]])).equals(column.take(rows))


def test_a_slice_of_flags_is_a_mask():
    flags = pa.chunked_array([[True, False, True, True, None, False]])
    assert as_mask(flags[1:4]).tolist() == [False, True, True]
    assert as_mask(flags[3:]).tolist() == [True, False, False]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_text_is_compared_by_value_whatever_its_dictionary(
    compared, tmp_path, kind, use_dictionary
):
    def written(ids, towns, **options):
        nested = [{"a": "x", "b": "y"}] * len(ids)
        table = pa.table({"id": ids, "at": nested, "town": pa.array(towns, kind)})
        pq.write_table(table, file := io.BytesIO(), **options)
        return file.getvalue()

    ids = list(range(3_000))
    towns = [("Oslo", "Lima", None, "")[n // 300 % 4] for n in ids]
    before = written(ids, towns, row_group_size=500)
    (tmp_path / "a").write_bytes(before)
    assert read_parquet(str(tmp_path / "a"), keep_codes=True).coded == {2}
    options = {"row_group_size": 700, "use_dictionary": use_dictionary}
    assert SAME in compared("a.parquet", before, written(ids[::-1], towns[::-1], **options)).facts
    towns[0], towns[300], towns[900] = "Lima", "Rome", None
    found = compared("a.parquet", before, written(ids[::-1], towns[::-1], **options))
    assert "3 rows edited, in town (3)" in found.facts
    assert "More missing values: town 600 → 601" in found.facts
    assert [row["was"][1] for row in found.rows("edited")["rows"]] == ["Oslo", "Lima", ""]
    assert not [fact for fact in found.facts if "retyped" in fact or "categor" in fact]


def test_a_spilled_version_shares_just_the_cells_that_the_earlier_one_has_exactly(monkeypatch):
    monkeypatch.setattr(storage, "MEMORY_BYTES", 0)
    ids = np.arange(1_000)
    old = pa.table({"id": ids, "name": ids.astype(str), "zero": ids * 0.0, "gap": ids * np.nan})
    kept = old.filter(pa.array(ids % 400 != 7))
    new = kept.set_column(2, "zero", pa.array(np.full(len(kept), -0.0))).combine_chunks()
    earlier = storage.Storage(old.to_batches(130), 4, ())
    overlap = storage.Overlap(earlier, {place: place for place in range(4)})
    later = storage.Storage(new.to_batches(100), 4, (), overlap)

    def shared_rows(place):
        own = {chunk.buffers()[1].address for chunk in earlier.column(place).chunks}
        return sum(len(c) for c in later.column(place).chunks if c.buffers()[1].address in own)

    for place, column in enumerate(new.columns):
        assert repr(later.column(place).to_pylist()) == repr(column.to_pylist())
    # Three batches have lost a row. The column of NaN is the same even in those.
    assert list(map(shared_rows, range(4))) == [697, 697, 0, 997]
