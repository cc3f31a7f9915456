"""Bounds hold at the moment of stopping, and are withheld where they would not."""

import numpy as np
import pytest

import glade
import glas


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    x = random.gamma(4, size=200_000)
    return {
        "x": x,
        "y": np.where(random.random(len(x)) < 0.3, np.nan, x + random.normal(size=len(x))),
        "key": random.integers(0, 3, len(x)),
    }


@pytest.fixture(scope="module")
def stored(data, tmp_path_factory):
    return glade.import_table(data, tmp_path_factory.mktemp("bounds") / "table")


def numbers(value):
    return value["counts"] if isinstance(value, dict) else value


@pytest.mark.parametrize(
    "gla",
    [
        glas.Count("y"),
        glas.Sum("y"),
        glas.Mean("x"),
        glas.Variance("x"),
        glas.Covariance(["x", "y"]),
        glas.Histogram("x"),
        glas.Quantiles("x", [0.1, 0.5], size=1024),
    ],
    ids=lambda gla: gla.title,
)
def test_early_bounds_hold_the_exact_value(gla, data, stored):
    truth = np.quantile(data["x"], gla.q) if gla.sketch else numbers(glade.run(gla, stored).value)
    held = []
    for seed in range(30):
        result = glade.run(gla, stored, error=0.1, seed=seed, workers=1)
        assert result.rows_read < stored.rows / 4
        held.append((numbers(result.low) <= truth) & (truth <= numbers(result.high)))
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize(
    "gla",
    [glas.Count(), glas.Variance("x"), glas.Covariance(["x", "y"]), glas.Histogram("x"), glas.Quantiles("y")],
    ids=lambda gla: gla.title,
)
def test_each_group_gets_bounds(gla, stored):
    grouped = glade.GroupBy("key", gla)
    exact, held = glade.run(grouped, stored).value["value"], []
    for seed in range(10):
        result = glade.run(grouped, stored, error=0.15, seed=seed)
        assert result.rows_read < stored.rows
        found = [result.value["low"], exact, result.value["high"]]
        low, truth, high = (np.array(list(map(numbers, column.to_pylist()))) for column in found)
        held.append((low <= truth) & (truth <= high))
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("gla", [glas.Max("x"), glas.Distinct("x"), glas.TopK("x"), glas.Sample()])
def test_no_bounds_where_a_sample_cannot_give_any(gla, stored):
    *early, last = glade.stream(gla, stored, error=0.5)
    assert early and all(result.low is None and not result.exact for result in early)
    assert last.rows_read == stored.rows


def test_constant_blocks_give_no_zero_width_bounds():
    *early, last = glade.stream(glas.Mean("x"), {"x": np.repeat(np.arange(10.0), 1024)}, error=0)
    assert early and all(result.low is None or result.low < result.high for result in early)
    assert last.low == last.high == 4.5


@pytest.mark.parametrize(("rows", "size"), [(3, 1e5), (100, 40)])
def test_unseen_outliers_widen_or_withhold_the_bounds(rows, size, tmp_path):
    x = np.random.default_rng(0).normal(10, 1, 200_000)
    x[:rows] += size
    table = glade.import_table({"x": x}, tmp_path / "table")
    for gla, truth, error in (glas.Mean("x"), x.mean(), 0.02), (glas.Variance("x"), x.var(ddof=1), 0.3):
        results = [glade.run(gla, table, error=error, seed=seed, workers=1) for seed in range(20)]
        assert sum(one.low * (1 - 1e-9) <= truth <= one.high * (1 + 1e-9) for one in results) >= 18
