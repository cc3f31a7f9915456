"""Exact answers, plain and grouped, equal DuckDB's however the rows are split."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import glade
import glas

QUERIES = {
    "count(*)": glas.Count(),
    "count(text)": glas.Count("text"),
    "sum(float)": glas.Sum("float"),
    "sum(int)": glas.Sum("int"),
    "avg(float)": glas.Mean("float"),
    "avg(int)": glas.Mean("int"),
    "var_samp(float)": glas.Variance("float"),
    "var_pop(int)": glas.Variance("int", ddof=0),
    "min(float)": glas.Min("float"),
    "max(int)": glas.Max("int"),
    "max(text)": glas.Max("text"),
    "min(date)": glas.Min("date"),
    "count(distinct float)": glas.Distinct("float"),
    "count(distinct text)": glas.Distinct("text"),
    "quantile_cont(float, 0.3)": glas.Quantiles("float", 0.3),
}

splits = given(
    rows=st.integers(1, 300),
    seed=st.integers(0, 10**6),
    workers=st.integers(1, 8),
    chunk_rows=st.none() | st.integers(1, 100),
)


def close(expected):
    return pytest.approx(expected, rel=1e-7, abs=1e-7) if isinstance(expected, float) else expected


@pytest.mark.parametrize("query", QUERIES)
@settings(max_examples=8)
@splits
@example(rows=1, seed=0, workers=8, chunk_rows=1)
def test_single_values(query, sql, generated, answers, rows, seed, workers, chunk_rows):
    frame = generated(rows, seed)
    value, by_key = answers(QUERIES[query], frame, workers, chunk_rows)
    assert value == close(sql(f"select {query} from t", frame)[0][0])
    assert by_key == {key: close(one) for key, one in sql(f"select key, {query} from t group by 1", frame)}


@splits
def test_covariance(sql, generated, answers, rows, seed, workers, chunk_rows):
    frame = generated(rows, seed)
    value, by_key = answers(glas.Covariance(["float", "int"]), frame, workers, chunk_rows)
    entries = "var_samp(float + 0 * int), covar_samp(float, int), var_samp(int + 0 * float)"
    found = [value, *by_key.values()]
    expected = sql(f"select {entries} from t", frame) + sql(
        f"select {entries} from t group by key order by key", frame
    )
    for matrix, (a, b, c) in zip(found, np.array(expected, float), strict=True):
        scale = np.sqrt(np.array([[a * a, a * c], [a * c, c * c]])).clip(1)
        np.testing.assert_allclose(np.array(matrix, float) / scale, [[a, b], [b, c]] / scale, atol=1e-7)


@pytest.mark.parametrize("column", ["float", "text"])
@splits
def test_most_frequent(column, sql, generated, answers, rows, seed, workers, chunk_rows):
    frame = generated(rows, seed)
    value, by_key = answers(glas.TopK(column, 3), frame, workers, chunk_rows)
    query = f"select {column}, count(*) from t where {column} is not null and {{}} group by 1"
    for key, found in [("any", value.to_pylist()), *by_key.items()]:
        expected = sql(query.format(only(key)) + " order by 2 desc, 1 limit 3", frame)
        assert [(row["value"], row["count"]) for row in found] == expected


@pytest.mark.parametrize(
    ("kind", "column"),
    [(glas.Largest, "float"), (glas.Smallest, "int"), (glas.Largest, "text"), (glas.Smallest, "date")],
)
@settings(max_examples=8)
@splits
def test_ranked_rows(kind, column, sql, generated, answers, rows, seed, workers, chunk_rows):
    frame = generated(rows, seed).append_column("place", pa.array(range(rows)))
    value, by_key = answers(kind(column, 4), frame, workers, chunk_rows)
    order = f"{column} {'desc' if kind is glas.Largest else 'asc'}, place"
    for key, found in [("any", value.to_pylist()), *by_key.items()]:
        query = f"select * from t where {column} is not null and {only(key)} order by {order} limit 4"
        assert [tuple(row.values()) for row in found] == sql(query, frame)


def only(key):
    return {"any": "true", None: "key is null"}.get(key, f"key = {key}")


@pytest.mark.parametrize("column", ["float", "int"])
@settings(max_examples=10)
@splits
def test_exact_quantiles(column, sql, generated, rows, seed, workers, chunk_rows):
    frame, shares = generated(rows, seed), [0, 0.1, 0.5, 0.77, 1]
    with glade.Engine(workers, chunk_rows=chunk_rows) as engine:
        value = engine.run(glas.ExactQuantiles(column, shares), frame).value
    expected = sql(f"select quantile_cont({column}, {shares}) from t", frame)[0][0] or [np.nan] * 5
    np.testing.assert_allclose(value, expected, rtol=1e-12, atol=1e-6)


@pytest.mark.parametrize("bins", [7, [-4, -0.1, 0, 0.3, 1e6]])
@splits
def test_histogram(bins, generated, answers, rows, seed, workers, chunk_rows):
    frame = generated(rows, seed)
    value, by_key = answers(glas.Histogram("float", bins), frame, workers, chunk_rows)
    values, keys = frame["float"].to_numpy(), np.array(frame["key"].to_pylist())
    counts, edges = np.histogram(values[~np.isnan(values)], bins)
    np.testing.assert_array_equal(value["counts"], counts)
    np.testing.assert_array_equal(value["edges"], edges)
    for key, found in by_key.items():
        assert found["counts"] == np.histogram(values[keys == key], edges)[0].tolist()


def test_a_real_table(public_data, sql, answers, tmp_path):
    import pyarrow.csv

    frame = pyarrow.csv.read_csv(public_data / "csv" / "adult.data.csv.gz")
    age, weight, job, country = (frame.column_names[index] for index in (0, 2, 6, 13))
    table = glade.import_table(frame, tmp_path / "adult")
    queries = {
        "count(*)": glas.Count(),
        f'sum("{weight}")': glas.Sum(weight),
        f'avg("{age}")': glas.Mean(age),
        f'var_samp("{weight}")': glas.Variance(weight),
        f'max("{country}")': glas.Max(country),
        f'count(distinct "{weight}")': glas.Distinct(weight),
        f'median("{weight}")': glas.Quantiles(weight, 0.5),
    }
    for query, gla in queries.items():
        value, by_key = answers(gla, table, 3, 5000, key=job)
        assert value == close(sql(f"select {query} from t", frame)[0][0])
        assert by_key == {
            key: close(one) for key, one in sql(f'select "{job}", {query} from t group by 1', frame)
        }
