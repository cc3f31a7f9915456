"""Past their size, sketches say that they are inexact, and keep to the error that they state."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats

import glade
import glas


@pytest.mark.parametrize("size", [128, None])
@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_quantiles_lie_within_their_bounds(size, order):
    shares, held = np.linspace(0, 1, 21), []
    for seed in range(4):
        x = order(np.random.default_rng(seed).lognormal(size=400_000))
        data, truth = {"x": x, "key": np.zeros(len(x), int)}, np.quantile(x, shares)
        gla = glas.Quantiles("x", shares, size=size)
        alone = glade.run(gla, data, workers=3)
        (group,) = glade.run(glade.GroupBy("key", gla), data, workers=3).value.to_pylist()
        assert not alone.exact and alone.notes
        for found in vars(alone), group:
            held.append((found["low"] <= truth) & (truth <= found["high"]))
            widths = np.searchsorted(np.sort(x), [found["low"], found["high"]]) / len(x)
            assert np.ptp(widths, axis=0).max() < (0.2 if size else 0.007)
            assert (found["value"][0], found["value"][-1]) == (x.min(), x.max())
    assert np.mean(held) >= 0.95


@pytest.mark.parametrize("distinct", [384, 385, 3000, 100_000])
def test_distinct_counts_lie_within_their_bounds(distinct):
    held = 0
    for seed in range(20):
        x = np.tile(np.arange(distinct) + seed * 10**6, 2).astype(float)
        result = glade.run(glas.Distinct("x", size=4096), {"x": x}, workers=3)
        assert result.exact == (distinct <= 384)
        assert result.high - result.low < 0.1 * distinct
        held += result.low <= distinct <= result.high
    assert held >= 18
    assert result.value == glade.run(glas.Distinct("x", size=4096), {"x": x[::-1]}, workers=1).value


def test_both_zeros_are_one_value():
    assert glade.run(glas.Distinct("x"), {"x": np.array([0.0, -0.0, np.nan, np.nan])}).value == 1


def test_frequent_values_survive_in_few_counters():
    x = np.random.default_rng(0).zipf(1.3, 200_000) % 10**6
    result = glade.run(glas.TopK("x", 5, size=256), {"x": x.astype(float)}, workers=3)
    assert not result.exact
    assert result.value["value"].to_pylist() == [1, 2, 3, 4, 5]
    for row in result.value.to_pylist():
        assert row["low"] <= np.sum(x == row["value"]) <= row["high"] <= row["low"] + 2 * len(x) / 256


def test_sketches_shrink_among_many_groups():
    keys = np.repeat(np.arange(20_000), 3)
    data = {"key": keys, "x": keys + np.tile([0.0, 1, 1], 20_000)}
    for gla, expected in (glas.Distinct("x"), [2] * 20_000), (glas.Quantiles("x", 0.5), range(1, 20_001)):
        assert gla.prepared(glade.as_table(data)).sized_for(20_000).layout().nbytes < 4096
        result = glade.run(glade.GroupBy("key", gla), data, workers=1)
        assert result.exact and result.value["value"].to_pylist() == list(expected)


def test_a_sample_is_uniform():
    rows, drawn = 600, []
    for seed in range(300):
        sample = glade.run(glas.Sample(20), {"place": np.arange(rows)}, seed=seed, workers=1).value
        assert len(set(sample["place"].to_pylist())) == 20
        drawn.append(sample["place"].to_numpy())
    assert scipy.stats.chisquare(np.bincount(np.ravel(drawn), minlength=rows)).pvalue > 0.001
    # Rows are independent too: the number drawn from one stretch varies as it should.
    spread = np.var(np.sum(np.array(drawn) < 256, axis=1))
    assert spread == pytest.approx(scipy.stats.hypergeom(rows, 256, 20).var(), rel=0.25)


def test_a_sample_holds_whole_rows_whatever_the_split(answers):
    place = np.arange(2000)
    vectors = np.column_stack((place, -place)).astype(float)
    data = {
        "key": place % 3,
        "place": place,
        "dense": vectors,
        "sparse": scipy.sparse.csr_array(vectors + 0.5),
    }
    sample, by_key = answers(glas.Sample(7), data, workers=1)
    assert answers(glas.Sample(7), data, workers=5, chunk_rows=33) == (sample, by_key)
    assert all([row["key"] for row in rows] == [key] * 7 for key, rows in by_key.items())
    for row in sample.to_pylist() + by_key[1]:
        assert row["dense"] == [row["place"], -row["place"]]
        assert row["sparse"] == {"indices": [0, 1], "values": [row["place"] + 0.5, 0.5 - row["place"]]}
    assert len(glade.run(glas.Sample(10**6, ["place"]), data).value) == 2000


def test_exact_quantiles_of_values_too_close_to_collect():
    x, shares = -1.7e9 + np.random.default_rng(0).random(2_200_000), [0, 0.25, 0.999]
    result = glade.run(glas.ExactQuantiles("x", shares), {"x": x})
    assert result.rows_read > 2 * len(x)
    np.testing.assert_allclose(result.value, np.quantile(x, shares), rtol=3e-16)


@pytest.mark.parametrize("share", [0.5, 1])
def test_one_exact_quantile_of_many_rows_takes_one_pass_or_falls_back(share):
    x = np.random.default_rng(0).normal(size=1_100_000)
    x[::100] = np.nan
    result = glade.run(glas.ExactQuantiles("x", share), {"x": x})
    assert result.value == pytest.approx(np.nanquantile(x, share), rel=1e-12)
    assert result.rows_read < 1.1 * len(x)
    for awkward in (np.sort(x), np.round(x), np.sort(x)[::-1] * (np.arange(len(x)) % 3 - 1)):
        found = glade.run(glas.ExactQuantiles("x", share), {"x": awkward}).value
        assert found == pytest.approx(np.nanquantile(awkward, share), rel=1e-12)
