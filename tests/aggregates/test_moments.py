import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse

import glade
import glas


def value(gla, data, **engine_options):
    with glade.Engine(**engine_options) as engine:
        return engine.run(gla, data).value


@pytest.mark.parametrize("chunk_rows", [1, None])
def test_variance_far_from_zero_and_of_a_constant(chunk_rows, answers):
    far = {"key": np.zeros(3, int), "x": 1e9 + np.array([1.0, 2, 3])}
    assert answers(glas.Variance("x"), far, 2, chunk_rows) == (1, {0: 1})
    constant = {"key": np.zeros(3000, int), "x": np.full(3000, 0.1)}
    assert answers(glas.Variance("x"), constant, 3, chunk_rows and 77) == (0, {0: 0})


def test_variance_when_the_first_row_is_an_outlier():
    x = np.append(1e12, np.random.default_rng(0).normal(size=50_000))
    assert value(glas.Variance("x"), {"x": x}) == pytest.approx(x.var(ddof=1), rel=1e-12)


def test_no_rows_and_one_row_on_eight_workers():
    nothing = {"x": np.zeros(0)}
    assert value(glas.Count(), nothing) == value(glas.Distinct("x"), nothing) == 0
    for kind in glas.Sum, glas.Mean, glas.Variance, glas.Min:
        assert value(kind("x"), nothing) is None
    assert value(glas.Quantiles("x", 0.5), nothing) is value(glas.ExactQuantiles("x", 0.5), nothing) is None
    assert value(glas.Histogram("x"), nothing)["counts"].sum() == 0
    assert len(value(glas.TopK("x"), nothing)) == len(value(glas.Sample(), nothing)) == 0
    assert value(glas.Count(), {"x": np.ones(1)}, workers=8) == 1
    assert value(glas.Variance("x"), {"x": np.ones(1)}, workers=8) is None


@pytest.mark.parametrize("number", [2**63 - 1, -(2**63), 2**61 + 1])
def test_integer_sums_never_wrap(number, answers):
    frame = {"key": np.array([0, 0, 0, 1]), "x": pa.array([number, number, number, None])}
    total, by_key = answers(glas.Sum("x"), frame, chunk_rows=1)
    assert total == 3 * number
    assert by_key == {0: Decimal(3 * number), 1: None}


def test_unsigned_integers_keep_their_order_and_size():
    data = {"x": np.array([2**64 - 1, 1, 2**63], np.uint64)}
    assert value(glas.Sum("x"), data) == 2**64 + 2**63
    assert value(glas.Max("x"), data) == 2**64 - 1


def test_infinities_are_values():
    data = {"x": np.array([np.inf, 1.0, np.nan])}
    assert value(glas.Sum("x"), data) == value(glas.Max("x"), data) == np.inf
    assert value(glas.Min("x"), {"x": np.array([np.inf])}) == np.inf
    assert value(glas.Variance("x"), data) is None
    with pytest.raises(glade.InputError, match="give range"):
        value(glas.Histogram("x"), data)


def test_quantiles_of_dates_are_dates():
    days = np.array(["2020-01-01", "NaT", "2020-01-05", "2020-01-03"], "datetime64[D]")
    assert value(glas.Quantiles("day", 0.5), {"day": days}) == datetime.date(2020, 1, 3)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_vectors_by_feature(form):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 5)) * (random.random((200, 5)) < 0.5)
    x[:, 3], x[:, 4], x[7, 0] = -1 - random.random(200), 0, np.nan
    references = {
        glas.Sum: np.nansum,
        glas.Mean: np.nanmean,
        glas.Variance: lambda x, axis: np.nanvar(x, axis, ddof=1),
        glas.Max: np.nanmax,
    }
    for kind, reference in references.items():
        found = value(kind("x"), {"x": form(x)}, workers=3, chunk_rows=17)
        np.testing.assert_allclose(found, reference(x, axis=0), rtol=1e-12)
    found = value(glas.Covariance("x"), {"x": form(x)}, chunk_rows=17)
    np.testing.assert_allclose(found, np.cov(np.delete(x, 7, axis=0).T), atol=1e-14)


@pytest.mark.parametrize("width", [3, 12])
def test_correlation_far_from_zero(width):
    x = np.random.default_rng(0).normal(size=(width, 20_000)).cumsum(axis=0)
    data = {f"x{j}": column + 1e8 for j, column in enumerate(x)}
    found = value(glas.Covariance(list(data), correlation=True), data, chunk_rows=7000)
    np.testing.assert_allclose(found, np.corrcoef(x), atol=1e-7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: glas.Mean("word"), "text column 'word'"),
        (lambda: glas.Count("wrod"), "word"),
        (lambda: glas.Variance("x", ddof=2), "ddof"),
        (lambda: glas.Quantiles("x", 50), "share from 0 to 1"),
        (lambda: glas.Histogram("x", [1, 1]), "rising"),
        (lambda: glas.Histogram("x", 10**12), "bins"),
        (lambda: glas.Histogram("x", range=(0, 1e-320)), "too narrow"),
        (lambda: glas.Distinct("x", size=1000), "power of two"),
        (lambda: glas.TopK("x", 0), "k must"),
        (lambda: glas.Covariance([]), "at least one"),
        (lambda: glas.KMeans(3), "only 2 rows"),
        (lambda: glas.KMeans(2, start=[[0, 0], [1]]), "start must"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(glade.InputError, match=message):
        value(make(), {"x": np.array([1.0, 2]), "word": ["a", "b"]})
