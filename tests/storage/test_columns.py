import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import glade

ROWS = {
    "count": [1, None, 2**62 + 1],
    "price": [0.5, 2.5, None],
    "city": ["Zürich", None, ""],
    "flag": [True, None, False],
    "day": [datetime.date(2024, 2, 29), None, datetime.date(1969, 1, 1)],
    "when": [None, datetime.datetime(2024, 1, 1, 1, 2, 3, 4), datetime.datetime(2000, 1, 1)],
    "words": [["a", "b"], [], ["b"]],
}


def as_pandas(rows):
    return pa.table(rows).to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("frame", [dict, pa.table, pl.DataFrame, as_pandas])
def test_frames_keep_their_values_in_memory_and_on_disk(frame, contents, tmp_path):
    table = glade.as_table(frame(ROWS))
    types = [column.type for column in table.columns.values()]
    assert types == ["int", "float", "text", "bool", "date", "timestamp", "sequence"]
    assert contents(table) == contents(pickle.loads(pickle.dumps(table))) == ROWS
    stored = glade.import_table(frame(ROWS), tmp_path / "table")
    assert contents(stored) == ROWS
    for name in ("count", "price", "flag", "day", "when"):
        assert stored[name].stats == table[name].stats
    assert stored["count"].stats.maximum == 2**62 + 1


def test_categories_and_masks(contents):
    repeated = pa.DictionaryArray.from_arrays([0, 1, 2], ["x", None, "x"])
    data = {
        "text": pd.Series(["b", None, "a"], dtype="category"),
        "number": pd.Series([7, 7, 9], dtype="category"),
        "repeated": repeated,
        "masked": np.ma.array([1, 2, 3], mask=[False, True, False]),
        "unicode": np.array(["a", "bc", "a"]),
    }
    table = glade.as_table(data)
    assert list(contents(table).values()) == [
        ["b", None, "a"],
        [7, 7, 9],
        ["x", None, "x"],
        [1, None, 3],
        ["a", "bc", "a"],
    ]
    assert table["repeated"].dictionary == ["x"]


def test_arrays_are_not_copied():
    matrix = np.ones((5, 3), np.float32)
    data = {
        "c": matrix,
        "f": np.asfortranarray(matrix),
        "y": np.arange(5),
        "s": scipy.sparse.csr_array(matrix),
    }
    table = glade.as_table(data)
    assert all(np.shares_memory(table[name].values, data[name]) for name in "cfy")
    assert np.shares_memory(table["s"].values, data["s"].data)


def test_unsorted_csr_is_sorted_without_changing_the_callers():
    matrix = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    column = glade.as_table({"x": matrix})["x"]
    assert (column.indices.tolist(), column.values.tolist()) == ([0, 2], [2, 4])
    assert matrix.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "'b' has 1 rows"),
        ({"a": [1, "x"]}, "one type"),
        ({"a": 3}, "must be an array"),
        ({"a": np.zeros((1, 1, 1))}, "3-D"),
        ({"b": [1]}, "unknown column"),
        (np.zeros((2, 2)), "dict of arrays"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns named"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(glade.InputError, match=message):
        glade.as_table(data)["a"]


def test_a_column_that_was_text_is_read_as_text(contents):
    table = glade.as_table({"user": [42, 7]}, like={"user": "text", "absent": "text"})
    assert contents(table) == {"user": ["42", "7"]}


@pytest.mark.parametrize(
    "ranges", [[[3, 9]], [[50, 60], [0, 1], [7, 7]], [[n, n + 1] for n in range(0, 99, 2)]]
)
def test_take(ranges, contents):
    random = np.random.default_rng(0)
    data = {name: values * 34 for name, values in ROWS.items()} | {
        "dense": random.random((102, 3)),
        "sparse": scipy.sparse.random_array((102, 9), density=0.2, rng=random),
    }
    table, rows = glade.as_table(data), [row for start, stop in ranges for row in range(start, stop)]
    taken = glade.as_table({name: column.take(np.array(ranges)) for name, column in table.columns.items()})
    assert contents(taken) == {
        name: [values[row] for row in rows] for name, values in contents(table).items()
    }


def assert_stats_match(stats, matrix):
    matrix = matrix.astype(np.float64)
    assert stats.missing == np.isnan(matrix).sum()
    assert_allclose(stats.mean, np.nanmean(matrix, axis=0), rtol=1e-10, atol=1e-13)
    assert_allclose(stats.variance, np.nanvar(matrix, axis=0), rtol=1e-7, atol=1e-20)
    assert_array_equal(stats.minimum, np.nanmin(matrix, axis=0))
    assert_array_equal(stats.maximum, np.nanmax(matrix, axis=0))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, scipy.sparse.csr_array, np.float32])
@pytest.mark.parametrize("shape", [(11, 4), (300_001, 5), (1003, 131)])
def test_vector_statistics(shape, layout, gaps):
    random = np.random.default_rng(0)
    matrix = random.standard_normal(shape)
    matrix[:, 0], matrix[:, 1] = 1.7e9 + 3600 * random.random(len(matrix)), 0.1
    matrix[::3, 2] = 0
    matrix[::5, 3] = np.nan if gaps else 1
    stats = glade.as_table({"x": layout(matrix)})["x"].stats
    assert_stats_match(stats, layout(matrix) if layout is np.float32 else matrix)
    assert stats.variance[1] == 0
    assert_array_equal(stats.nonzeros[:3], np.count_nonzero(matrix[:, :3], axis=0))


@pytest.mark.parametrize("rows", [7, 700_001])
def test_scalar_statistics(rows):
    whole = np.random.default_rng(0).integers(-5, 100, rows)
    floats = np.where(np.arange(rows) % 3, whole + 1e9, np.nan)
    table = glade.as_table({"whole": whole, "floats": floats, "text": pa.array(whole).cast("string")})
    assert_stats_match(table["whole"].stats, whole)
    assert_stats_match(table["floats"].stats, floats)
    counts = dict(zip(map(int, table["text"].dictionary), table["text"].stats.counts, strict=True))
    assert counts == dict(zip(*np.unique(whole, return_counts=True), strict=True))


@pytest.mark.parametrize(("width", "rows"), [(2**31 - 1, 50), (5_000_000, 30_000)])
def test_wide_sparse_statistics_cost_only_the_features_in_use(width, rows):
    glade.as_table({"x": scipy.sparse.eye_array(2)})["x"].stats  # noqa: B018 (compiles outside the measurement)
    indices = np.random.default_rng(0).integers(width - 20_000, width, rows).astype(np.int32)
    column = glade.SparseColumn("x", np.arange(rows + 1), indices, np.full(rows, 2.0), width)
    tracemalloc.start()
    stats, peak = column.stats, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    used, counts = np.unique(indices, return_counts=True)
    assert peak < 20e6
    assert_array_equal(stats.used, used)
    assert_allclose(stats.summary[0], 2 * counts / rows)


def test_periods_and_intervals_read_as_pandas_prints_them(contents):
    frame = pd.DataFrame(
        {"month": pd.PeriodIndex(["2024-01", None], freq="M"), "bin": pd.cut([1, 9], [0, 5])}
    )
    assert contents(glade.as_table(frame)) == {"month": ["2024-01", None], "bin": ["(0, 5]", None]}
