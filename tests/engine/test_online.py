import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import glade
import glade.testing
from glade.execution.order import ScanOrder, chunks_of


class Average(glade.GLA):
    def init(self):
        return {"total": glade.Additive(), "rows": glade.Additive()}

    def accumulate(self, state, chunk):
        state.total += chunk.x.sum()
        state.rows += len(chunk)

    def terminate(self, state):
        return state.total / state.rows


@pytest.fixture(scope="module")
def values():
    return np.random.default_rng(0).gamma(4, size=200_000)


@given(
    rows=st.integers(0, 50_000),
    shuffled=st.booleans(),
    parts=st.integers(1, 33),
    chunk_rows=st.integers(50, 9999),
)
def test_looks_parts_and_chunks_cover_each_row_once(rows, shuffled, parts, chunk_rows):
    order, visits, read = ScanOrder(rows, shuffled, np.random.default_rng(0)), np.zeros(rows, int), 0
    while read < rows:
        for part in order.parts(read, min(rows, 3 * read + 10), parts):
            for chunk in chunks_of(part, chunk_rows):
                assert 0 < np.diff(chunk).sum() <= chunk_rows
                for start, stop in chunk:
                    visits[start:stop] += 1
        read = visits.sum()
    assert (visits == 1).all()


def test_a_stream_tightens_to_the_exact_answer(values):
    results = list(glade.stream(Average(), {"x": values}))
    widths = [result.high - result.low for result in results if result.low is not None]
    assert len(widths) > 3 and widths[0] > widths[-2] > widths[-1] == 0
    assert results[-1].exact and results[-1].value == pytest.approx(values.mean())


def test_intervals_hold_on_sorted_rows(values):
    assert glade.testing.check_coverage(Average(), {"x": np.sort(values)}, error=0.08, runs=100) >= 0.93


def test_the_coverage_check_fails_overconfident_bounds(values):
    class Overconfident(Average):
        def estimate(self, sample):
            return glade.Estimate(sample.value, sample.value - 1e-4, sample.value + 1e-4)

    with pytest.raises(AssertionError, match="intervals held"):
        glade.testing.check_coverage(Overconfident(), {"x": values}, error=0.01, runs=20)


def test_the_jackknife_of_a_sum_is_the_textbook_interval(values):
    class Compared(Average):
        def terminate(self, state):
            return state.total

        def estimate(self, sample):
            estimate, sums = sample.jackknife(), sample.parts.total
            if estimate.low is not None and np.ptp(sample.part_rows) == 0:
                share = sample.rows_read / sample.rows
                variance = len(sums) * sums.var(ddof=1) * (1 - share) / share**2
                assert sample.total(sums) == pytest.approx((sums.sum() / share, variance))
                assert estimate.high - estimate.value == pytest.approx(sample.critical * variance**0.5)
                assert sample.critical == pytest.approx(stats.t.ppf(1 - 0.05 * 0.15, len(sums) - 1), rel=1e-3)
                compared.append(sample.rows_read)
            return estimate

    compared = []
    list(glade.stream(Compared(), {"x": values[: 2**17]}))
    assert compared


def test_constant_blocks_give_no_bound_at_first():
    with glade.Engine(1, chunk_rows=1000) as engine:
        first = next(engine.stream(Average(), {"x": np.arange(10.0).repeat(1000)}))
    assert not first.exact and first.low is None and first.high is None


def test_a_rare_value_is_not_mistaken_for_a_constant():
    x = np.ones(300_000)
    x[1234] = 1e9
    assert glade.run(Average(), {"x": x}, error=0.01).value == pytest.approx(x.mean())


def test_a_stored_table_s_outliers_are_waited_for(engine, values, tmp_path):
    assert not engine.run(Average(), glade.import_table({"x": values}, tmp_path / "tame"), error=0.05).exact
    wild = np.append(values, [1e6] * 5)
    result = engine.run(Average(), glade.import_table({"x": wild}, tmp_path / "wild"), error=0.05)
    assert result.low <= wild.mean() * (1 + 1e-12) and wild.mean() * (1 - 1e-12) <= result.high


def test_a_maximum_gets_no_bound(values):
    class Most(glade.GLA):
        def init(self):
            return {"most": glade.Maximum()}

        def accumulate(self, state, chunk):
            state.most = max(state.most, chunk.x.max())

    assert glade.run(Most(), {"x": values}, error=0.5).value == {"most": values.max()}


def test_a_time_limit_returns_the_best_answer_so_far(values):
    class Slow(Average):
        def accumulate(self, state, chunk):
            time.sleep(len(chunk) / 20_000)
            super().accumulate(state, chunk)

    result = glade.run(Slow(), {"x": values}, time_limit=0.2)
    assert not result.exact and result.rows_read < len(values) and result.value == pytest.approx(4, rel=0.2)


def test_a_seed_repeats_its_bits_and_leaves_the_gla_unchanged(values):
    gla = Average()
    first, again, other = (glade.run(gla, {"x": values}, error=0.01, seed=seed).value for seed in (1, 1, 2))
    assert first == again != other and vars(gla) == {}


@pytest.mark.parametrize("rows", [0, 1])
def test_fewer_rows_than_workers(rows):
    assert glade.run(Average(), {"x": np.ones(rows)}, workers=8, error=0.1).value == (1 if rows else None)


@pytest.mark.parametrize("option", [{"error": 5}, {"confidence": 95}, {"time_limit": -1}, {"workers": 0}])
def test_bad_options_are_named(option):
    with pytest.raises(glade.InputError, match=next(iter(option))):
        glade.run(Average(), {"x": np.ones(3)}, **option)
