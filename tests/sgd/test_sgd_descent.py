"""Plain, speculative and approximate SGD, through the engine."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

import glade
import glas
from glas.descent.sgd.settings import Settings, memory_needed
from glas.descent.sgd.training import Training
from glas.descent.trainer import Trainer
from glas.models.objective import Objective, Penalty


def sgd(passes=5, gla=glas.Logistic, **options):
    return gla(method="sgd", max_iterations=passes, **options)


def tried(result):
    return [record["candidates"] for record in result.history if record.get("candidates")]


@pytest.mark.parametrize("parallel", ["merge", "lock", "no_lock"])
def test_five_passes_match_the_best_of_a_grid(engine, sparse, objective, parallel):
    model = engine.run(sgd(parallel=parallel), sparse).value
    grid = [engine.run(sgd(parallel=parallel, step=s), sparse).value for s in np.geomspace(0.01, 10, 7)]
    assert model.objective == pytest.approx(objective(sparse, model.coef, model.intercept), rel=1e-6)
    assert model.objective <= 1.01 * min(plain.objective for plain in grid)
    assert not model.converged and "max_iterations" in model.reason


def test_unscaled_rows_sorted_by_label_come_near_the_optimum(engine, make_dense, objective, optimum):
    data = make_dense(20_000)
    order = np.argsort(data["label"])
    model = engine.run(sgd(), {name: values[order] for name, values in data.items()}).value
    assert model.objective == pytest.approx(objective(data, model.coef, model.intercept), rel=1e-6)
    assert model.objective <= 1.005 * optimum(data)


@pytest.mark.parametrize("l1", [0, 1])
@pytest.mark.parametrize(
    ("gla", "optima"), [(glas.Logistic, (53.7946, 56.1186)), (glas.SVM, (48.8757, 51.7219))]
)
def test_five_passes_suffice_on_a_small_nearly_separable_table(engine, gla, optima, l1):
    """The optima are Newton's in float64 for the first case, and Clarabel's for the rest."""
    from sklearn.datasets import load_breast_cancer

    x, y = load_breast_cancer(return_X_y=True)
    result = engine.run(sgd(gla=gla, l1=l1), {"features": x, "label": y})
    assert optima[l1] * (1 - 1e-5) <= result.value.objective <= optima[l1] * 1.02
    assert result.rows_read == (1 + 5 + 1 + l1) * len(y)  # to whiten, to train, to score and to trim


def test_a_signal_in_the_difference_of_two_dates_is_found(engine, objective, optimum):
    rng = np.random.default_rng(0)
    opened, hours = 1.7e9 + np.sort(rng.uniform(0, 3e7, 3000)), rng.exponential(size=3000)
    label = np.sign(2 * hours - 2 + rng.logistic(size=3000))
    data = {"features": np.column_stack((opened, opened + 3600 * hours)), "label": label}
    model = engine.run(sgd(), data).value
    best = optimum({"features": np.column_stack(((opened - 1.7e9) / 1e7, hours)), "label": label}, l2=1e-6)
    assert objective(data, model.coef, model.intercept) <= 1.001 * best


def test_a_small_table_is_not_spread_over_many_workers(make_dense):
    data = make_dense(600)
    few, many = (glade.run(sgd(), data, workers=workers).value for workers in (2, 7))
    np.testing.assert_allclose(many.coef, few.coef, rtol=1e-3)
    assert many.objective == pytest.approx(few.objective, rel=1e-6)


@pytest.mark.parametrize("gla", [glas.SVM, glas.LeastSquares])
def test_other_losses_approach_what_batch_descent_finds(engine, make_dense, gla):
    data = make_dense(5000)
    if gla is glas.LeastSquares:
        data["label"] = data["label"] + 1e9
    model, best = engine.run(sgd(gla=gla), data).value, engine.run(gla(), data).value
    assert best.objective * (1 - 2e-4) <= model.objective <= best.objective * 1.01


def test_row_weights_count_as_copies(engine, make_dense, optimum):
    data = make_dense(3000)
    copies = np.where(data["label"] > 0, 4, 1)
    model = engine.run(sgd(weight="w"), data | {"w": copies}).value
    repeated = {name: np.repeat(values, copies, axis=0) for name, values in data.items()}
    assert model.objective == pytest.approx(optimum(repeated), rel=0.005)


def test_a_filter_leaves_the_penalty_whole(engine, sparse, optimum):
    keep = np.arange(1500) % 3 == 0
    model = engine.run(glade.Where("keep = 1", sgd(15, l2=5.0)), sparse | {"keep": keep * 1}).value
    kept = {name: values[keep] for name, values in sparse.items()}
    assert model.objective == pytest.approx(optimum(kept, l2=5.0), rel=0.02)


def test_l1_gives_exact_zeros(engine, objective):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 20))
    data = {"features": x, "label": np.sign(x[:, 0] - x[:, 1] + rng.logistic(size=5000))}
    model = engine.run(sgd(10, l1=150.0), data).value
    assert np.flatnonzero(model.coef).tolist() == [0, 1]
    assert model.objective == pytest.approx(objective(data, model.coef, model.intercept, 150, 0), rel=1e-6)


def test_a_seed_repeats_and_each_pass_has_its_own_order(engine, sparse, monkeypatch):
    first, again, other = (engine.run(sgd(3), sparse, seed=seed).value.coef for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    seeds, accumulate = [], Training.accumulate
    monkeypatch.setattr(
        Training,
        "accumulate",
        lambda self, state, chunk: seeds.append(chunk.seed) or accumulate(self, state, chunk),
    )
    glade.run(sgd(3), sparse, workers=1)
    assert len(set(seeds)) == len(seeds) == 4


def test_s_parents_have_s_squared_children_and_the_last_are_scored(engine, sparse, monkeypatch):
    families, init = [], Training.init
    monkeypatch.setattr(
        Training, "init", lambda self: families.append((len(self.parents), len(self.settings))) or init(self)
    )
    result = engine.run(sgd(3, candidates=3), sparse)
    assert families == [(1, 3), (3, 3), (3, 3), (3, 0)]
    assert result.value.objective == min(c["loss"] for candidates in tried(result) for c in candidates)
    json.dumps(result.history, allow_nan=False)


def test_steps_are_learned_from_a_first_guess_far_too_large(engine, make_dense, optimum):
    data = make_dense(3000)
    result = engine.run(sgd(20, candidates=4, step=100.0), data)
    assert result.value.objective <= 1.01 * optimum(data)


def test_a_fixed_step_that_diverges_gives_a_finite_model_and_says_so(engine, sparse):
    model = engine.run(sgd(step=1e30), sparse).value
    assert np.isfinite(model.coef).all() and not model.converged and "diverged" in model.reason


def test_the_stopping_rule_is_named(engine, make_dense, optimum):
    data = make_dense(3000)
    model = engine.run(sgd(1000, tolerance=1e-4), data).value
    assert model.converged and "improved by less than" in model.reason and model.iterations < 50
    assert model.objective <= (1 + 1e-4) * optimum(data)


def test_levelling_off_short_of_the_optimum_is_not_convergence(engine, sparse, optimum):
    model = engine.run(sgd(1000, step=1e-5, tolerance=1e-3), sparse).value
    assert model.iterations < 10 and model.objective > 1.01 * optimum(sparse)
    assert not model.converged and "cannot tell" in model.reason


def test_the_clock_raises_s_while_that_is_cheap_and_lowers_it_when_not(engine, make_dense, monkeypatch):
    update_s, seconds = Settings.update_s, {2: 1.0, 4: 1.1, 8: 3.0}
    monkeypatch.setattr(
        Settings, "update_s", lambda self, parents, _: update_s(self, parents, seconds[self.s])
    )
    result = engine.run(sgd(7, candidates="clock", tolerance=1e-15), make_dense(500))
    assert [len(candidates) for candidates in tried(result)] == [2, 2, 4, 4, 8, 8, 4]


def test_step_and_batch_size_are_searched_together(engine, make_dense, optimum):
    data = make_dense(20_000)
    result = engine.run(sgd(batch_size="auto"), data)
    assert len({c["batch_size"] for candidates in tried(result) for c in candidates}) > 4
    assert result.value.objective <= 1.005 * optimum(data)


@pytest.fixture(scope="module")
def data(make_dense):
    return make_dense(600_000, 4)


@pytest.fixture(scope="module")
def best(data, optimum):
    return optimum(data)


class TestApproximate:
    def test_losing_lineages_are_dropped_and_the_objective_stays_exact(self, engine, data, objective):
        result = engine.run(sgd(2, candidates=4, step=3.0), data)
        drops = [c["dropped_at"] for c in tried(result)[0] if c["reason"]]
        assert len(drops) == 3 and max(drops) < result.rows / 2 and result.exact
        model = result.value
        assert model.objective == pytest.approx(objective(data, model.coef, model.intercept), rel=1e-6)
        whole = engine.run(sgd(2, candidates=4, step=3.0, approximate=False), data)
        assert not any(c["reason"] for candidates in tried(whole) for c in candidates)

    @pytest.mark.parametrize("options", [{}, {"parallel": "no_lock"}, {"step": 0.02}])
    def test_an_error_ends_training_on_samples(self, engine, data, best, objective, options):
        result = engine.run(sgd(1000, **options), data, error=0.03)
        reached = objective(data, result.value.coef, result.value.intercept)
        assert (
            "snapshots agreed" in result.value.reason and not result.exact and result.rows_read < result.rows
        )
        assert result.low <= reached <= result.high and result.high - result.low <= 0.06 * reached * 1.03
        assert reached <= 1.01 * best

    def test_a_snapshot_answers_before_the_first_pass_ends(self, engine, data, best, objective):
        early = next(partial for partial in engine.stream(sgd(), data, time_limit=60) if partial.history)
        assert early.rows_read < early.rows
        assert objective(data, early.value.coef, early.value.intercept) <= 1.05 * best


class TestMemory:
    def test_s_shrinks_to_fit(self, engine, sparse, monkeypatch):
        monkeypatch.setattr("glade.execution.run.free_memory", lambda: 401 * 200)
        assert len(tried(engine.run(sgd(2), sparse))[0]) == 2

    def test_a_fixed_s_that_cannot_fit_is_refused_before_any_pass(self, engine, sparse, monkeypatch):
        monkeypatch.setattr("glade.execution.run.free_memory", lambda: 10**9)
        monkeypatch.delattr(Training, "__init__")
        with pytest.raises(glade.InputError, match=r"1,000,000 models.*GB"):
            engine.run(sgd(candidates=1000), sparse)

    def test_sizes_past_32_bits_do_not_wrap(self):
        from glas.models.batched import BatchedModel

        assert memory_needed(BatchedModel(Poisson()), 600_000_000, 4, "merge", 2) > 2 * 16 * 4 * 600_000_000


class Poisson(Objective):
    """A user's loss, with only the batch half of the interface."""

    size, penalty = 3, Penalty(l2=1.0)

    def inputs(self):
        return {"x": "x", "count": "count"}

    def loss_and_gradient(self, chunk, weights, gradient):
        x, counts = chunk["x"], chunk["count"]
        scores = x @ weights
        if gradient is not None:
            gradient += (np.exp(scores) - counts) @ x
        return float((np.exp(scores) - counts * scores).sum())


@dataclass(kw_only=True)
class PoissonRegression(Trainer):
    def objective(self, table):
        return Poisson()


@pytest.mark.parametrize("options", [{}, {"parallel": "lock"}, {"batch_size": 10, "candidates": 1}])
@pytest.mark.parametrize("true", [[0.5, -0.3, 0.2], [1.0, 0.7, -0.5]], ids=["positive", "negative"])
def test_a_users_loss_trains_by_mini_batches(engine, options, true):
    from sklearn.linear_model import PoissonRegressor

    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    data = {"x": x, "count": rng.poisson(np.exp(x @ true)).astype(float)}
    fit = engine.run(sgd(10, PoissonRegression, **options), data).value
    peer = PoissonRegressor(alpha=1 / 2000, fit_intercept=False).fit(x, data["count"])
    np.testing.assert_allclose(fit.weights, peer.coef_, atol=0.03)


def test_softmax_trains_by_mini_batches(engine):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 4))
    data = {"features": x * [1, 10, 100, 1], "label": (x[:, :3] + rng.gumbel(size=(2000, 3))).argmax(axis=1)}
    best = engine.run(glas.Logistic(), data).value.objective
    assert best * (1 - 1e-6) <= engine.run(sgd(), data).value.objective <= best * 1.01
