import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import glade
import glas
from glade.authoring.gla import columns_named_by
from glade.storage import importing


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GLADE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def source(tmp_path, cache):
    np.save(tmp_path / "rows.npy", np.arange(1000))
    return tmp_path / "rows.npy"


def cached_sources():
    gc.collect()
    return [os.path.basename(entry.source) for entry in glade.list_cache()]  # noqa: PTH119


def test_a_source_is_converted_once_until_it_or_the_options_change(source):
    identity, status = glade.as_table(source).identity, source.stat()
    assert glade.as_table(str(source)).identity == identity
    assert glade.as_table(source, seed=1).identity != identity
    np.save(source, np.arange(1000) + 1)
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert glade.as_table(source)["value"].stats.maximum == 1000
    assert cached_sources() == ["rows.npy"] * 2


@pytest.mark.parametrize("lost", ["manifest.json", "0.values.*"])
def test_a_damaged_conversion_is_made_again(lost, source):
    first = glade.as_table(source)
    next(first.path.glob(lost)).unlink()
    second = glade.as_table(source)
    assert second.identity != first.identity
    assert second["value"].values.sum() == 499_500


def test_concurrent_runs_share_one_conversion(source):
    with ThreadPoolExecutor(4) as pool:
        assert len({table.identity for table in pool.map(glade.as_table, [source] * 8)}) == 1


def test_the_cache_is_private(source, cache):
    (cache / "tables").mkdir(mode=0o755, parents=True)
    glade.as_table(source)
    assert (cache / "tables").stat().st_mode & 0o077 == 0


def test_the_least_recently_used_tables_go_first(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("GLADE_CACHE_LIMIT_GB", "5e-5")
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", np.arange(1000))
    for age, name in enumerate("abac"):
        os.utime(glade.as_table(tmp_path / f"{name}.npy").path.parent, (age, age))
    assert cached_sources() == ["a.npy", "c.npy"]


def test_clearing_spares_tables_in_use_and_folders_that_are_not_ours(source, cache):
    table = glade.as_table(source)
    (cache / "checkpoints").mkdir()
    (cache / "checkpoints" / "mine").touch()
    assert glade.clear_cache() == []
    del table
    assert cached_sources() == ["rows.npy"]
    assert len(glade.clear_cache()) == 1
    assert cached_sources() == []
    assert (cache / "checkpoints" / "mine").exists()


@pytest.fixture
def converted_for(tmp_path, monkeypatch):
    """The table that a run of the GLA reads from a file that counts as large."""
    monkeypatch.setattr(importing, "_QUICK_BYTES", 0)

    def converted_for(gla, text, ending=".csv"):
        source = tmp_path / f"rows{ending}"
        source.write_text(text)
        if ending == ".parquet":
            pd.read_csv(source).to_parquet(source)
        return glade.Engine().table(source, columns_named_by(gla))

    return converted_for


class MeanAndMore(glas.Mean):
    """May read any column."""


class Product(glade.GLA):
    def inputs(self):
        return {"factor": "c"}

    @glade.row_kernel
    def accumulate(state, row):
        state.total += row["a"] * row.factor


class HandsRowOn(Product):
    @glade.row_kernel
    def accumulate(state, row, params):
        state.total += row.a * params.helper(row)


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
@pytest.mark.parametrize(
    ("gla", "columns"),
    [
        (glas.Mean("b"), "b"),
        (glas.Count(), "d"),
        (glade.GroupBy("a", glade.Where("c > 0", glade.Together([glas.Count(), glas.Max("b")]))), "abc"),
        (glade.Where(lambda chunk: chunk.c > 0, glas.Mean("b")), "abcd"),
        (MeanAndMore("b"), "abcd"),
        (Product(), "ac"),
        (HandsRowOn(), "abcd"),
    ],
)
def test_a_run_converts_the_columns_that_it_names(gla, columns, ending, converted_for, contents):
    whole = {"a": [1, 5], "b": [2, 6], "c": [3, 7], "d": [4, 8]}
    table = converted_for(gla, "a,b,c,d\n1,2,3,4\n5,6,7,8\n", ending)
    assert contents(table) == {name: whole[name] for name in columns}


def test_skipped_columns_still_settle_doubts_and_show_faults(converted_for, contents):
    assert contents(converted_for(glas.Mean("a"), "a\tb\n1.234\t2,5\n"))["a"] == [1234]
    for name, text, message in (
        ("prize", "price,b\n1,2\n", "did you mean 'price'"),
        ("a", "a,b\n1,2\n3,4,5\n6,7\n", "line 3"),
        ("a", "a,b\nx,2\na,b\ny,3\n", "repeats the header"),
    ):
        with pytest.raises(glade.InputError, match=message):
            converted_for(glas.Count(name), text)


def test_a_run_that_may_stop_early_gets_shuffled_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "_QUICK_BYTES", 0)
    pd.DataFrame({"x": np.arange(300_000), "y": 0}).to_parquet(source := tmp_path / "sorted.parquet")
    assert glade.run(glas.Mean("x"), source).value == 149_999.5
    early = glade.run(glas.Mean("x"), source, error=0.03)
    assert early.rows_read < 50_000 and early.low < 149_999.5 < early.high
    streamed = next(one for one in glade.stream(glas.Mean("x"), source) if one.low is not None)
    assert streamed.rows_read < 2_000  # blocks of the sorted file would give no bounds so soon
