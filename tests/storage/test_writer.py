import itertools
from collections import Counter

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose

import glade
from glade.storage import column_writer, shuffle, texts, writer


def batch(start, stop):
    ids, random = np.arange(start, stop), np.random.default_rng(start)
    return {
        "id": ids,
        "gappy": [None if 40 <= n < 45 else n for n in ids.tolist()],
        "name": [None if n % 11 == 0 else f"é{n % 37}" * (n % 3) for n in ids],
        "dense": random.random((len(ids), 3), np.float32 if start == 0 else np.float64),
        "sparse": scipy.sparse.random_array((len(ids), 8), density=0.3, rng=random),
        "words": [[f"w{(n + k) % 50}" for k in range(n % 4)] for n in ids],
    }


@pytest.mark.parametrize("order", ["shuffle", "keep", "random"])
def test_batches_come_back_whole(order, contents, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_RUN_BYTES", 5000)
    monkeypatch.setattr(column_writer, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(shuffle, "_ROWS_PER_STEP", 10)
    monkeypatch.setattr(texts, "_STRINGS_PER_STEP", 7)
    batches = [batch(*bounds) for bounds in itertools.pairwise([0, 30, 100, 103, 500])]
    table = glade.write_table(iter(batches), tmp_path / "table", order=order)
    parts = [contents(glade.as_table(part)) for part in batches]
    assert contents(table) == {name: [row for part in parts for row in part[name]] for name in parts[0]}
    assert table.shuffled == (order != "keep")
    assert (table.source_rows is None) == (order != "shuffle") == (np.diff(table["id"].values) == 1).all()
    assert len(set(table["name"].dictionary)) == len(table["name"].dictionary)
    assert_allclose(table["dense"].stats.variance, table["dense"].values.var(axis=0))
    assert_allclose(table["sparse"].stats.mean, table["sparse"].to_scipy().mean(axis=0))
    assert not table["id"].values.flags.writeable
    glade.verify_table(table)


def test_the_seed_fixes_the_shuffle(tmp_path):
    data = {"id": np.arange(1000)}
    first, again, other = (glade.import_table(data, tmp_path / "t", seed=s)["id"].values for s in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()


def test_every_order_is_equally_likely(monkeypatch):
    monkeypatch.setattr(shuffle, "_ROWS_PER_STEP", 2)
    monkeypatch.setattr(shuffle, "_COMPILED_FROM", 0)
    random, seen = np.random.default_rng(0), Counter()
    for _ in range(2400):
        runs = np.append(shuffle.random_order(3, random), 3)
        seen[tuple(runs[np.concatenate(list(shuffle.merged_order([3, 1], random)))])] += 1
    assert len(seen) == 24
    assert scipy.stats.chisquare(list(seen.values())).pvalue > 0.001


def test_importing_a_shuffled_table_keeps_the_source_order(contents, tmp_path):
    first = glade.import_table(batch(0, 60), tmp_path / "first")
    second = glade.import_table(tmp_path / "first", tmp_path / "second", seed=5, columns=["name", "id"])
    assert contents(second) == {name: contents(first)[name] for name in ("name", "id")}


def test_no_rows(contents, tmp_path):
    data = {"x": np.empty((0, 2)), "y": np.empty(0, int), "s": scipy.sparse.csr_array((0, 3))}
    table = glade.import_table(data, tmp_path / "table")
    assert contents(table) == {"x": [], "y": [], "s": []}
    assert table["y"].stats.mean is None


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "nothing to write"),
        ([{"a": [1]}, {"b": [1]}], "differs from the first"),
        ([{"a": [1]}, {"a": ["x"]}], "int values in one batch, text values later"),
    ],
)
def test_batches_must_agree(batches, message, tmp_path):
    with pytest.raises(glade.InputError, match=message):
        glade.write_table(batches, tmp_path / "table")
    assert not list(tmp_path.iterdir())


def test_the_shuffle_is_unrelated_to_data_from_the_same_seed(tmp_path):
    table = glade.import_table({"x": np.random.default_rng(0).random(100_000)}, tmp_path / "t")
    assert np.abs(table["x"].values.reshape(10, -1).mean(axis=1) - 0.5).max() < 0.02
