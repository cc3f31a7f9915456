"""The slides' mechanisms: speculative steps, Stop Loss, Stop Gradient, and ending early."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit

import data_gen
import glade
import glas
from bench.evaluator import LinearProblem
from glas.descent.options import DescentOptions
from glas.descent.quasi_newton import QuasiNewton
from glas.descent.sizing import Sizing, spare_memory
from glas.descent.steps import StepDistribution
from glas.descent.stopping import stop_gradient
from glas.descent.trainer import Trainer
from glas.models.objective import Objective, Penalty


@pytest.fixture(scope="module")
def data():
    return data_gen.Classify(rows=400_000, width=10, correlated=True).in_memory()


@pytest.fixture(scope="module")
def problem(data):
    return LinearProblem(data["features"], data["label"])


@pytest.fixture(scope="module")
def optimum(problem):
    return problem.optimum()


def test_plain_bgd_is_the_textbook_loop_on_standardised_features():
    rng = np.random.default_rng(0)
    x, y = rng.normal(3, [1, 10, 0.1], (300, 3)), rng.choice([-1.0, 1.0], 300)
    model = glade.run(
        glas.Logistic(method="bgd", step=0.3, l2=0, max_iterations=5), {"x": x, "label": y}
    ).value

    rows = np.column_stack([(x - x.mean(axis=0)) / x.std(axis=0), np.ones(300)])
    weights = np.array([0, 0, 0, np.log((y > 0).sum() / (y < 0).sum())])
    for _ in range(5):
        weights -= 0.3 * (-y * expit(-y * (rows @ weights))) @ rows / (300 / 4)
    np.testing.assert_allclose(model.coef, weights[:3] / x.std(axis=0), rtol=1e-9)


def test_a_step_that_diverges_is_reported():
    x = np.random.default_rng(0).normal(size=(100, 3))
    model = glade.run(glas.LeastSquares(method="bgd", step=1e3), {"x": x, "label": x[:, 0]}).value
    assert not model.converged
    assert "diverged" in model.reason
    assert np.isfinite(model.coef).all()


def test_exact_speculation_takes_the_best_step_and_never_climbs(data):
    trainer = glas.Logistic(method="bgd", candidates=8, approximate=False, max_iterations=6)
    result = glade.run(trainer, data)
    assert result.rows_read // result.rows == 7
    for before, record in zip(result.history, result.history[1:], strict=False):
        assert len(record["candidates"]) == 8
        assert record["objective"] == min(before["objective"], *(c["loss"] for c in record["candidates"]))


@pytest.mark.parametrize("rule", ["norm", "pooled"])
def test_approximation_drops_losers_and_ends_early_passes_early(data, problem, optimum, rule):
    result = glade.run(
        glas.Logistic(method="bgd", candidates=32, gradient_rule=rule, max_iterations=25), data
    )
    first, last = result.history[1], result.history[-1]
    dropped = [candidate for candidate in first["candidates"] if candidate["dropped_at"]]
    assert len(dropped) == 31
    assert {candidate["reason"] for candidate in dropped} <= {"exact", "approximate"}
    assert np.median([candidate["dropped_at"] for candidate in dropped]) < result.rows / 20
    assert first["rows"] < result.rows / 2
    assert last["rows"] == result.rows
    assert problem.objective(result.value.coef, result.value.intercept) / optimum - 1 < 3e-3


def test_exact_pruning_never_drops_on_indifference(data):
    history = glade.run(
        glas.Logistic(method="bgd", candidates=32, loss_epsilon=0, max_iterations=2), data
    ).history
    assert {candidate["reason"] for record in history for candidate in record["candidates"]} == {
        "exact",
        None,
    }


def test_the_gradient_rules_differ_in_how_many_dimensions_may_be_vague():
    def accepting(errors):
        rules = ["all", "share", "pooled", "norm"]
        return [rule for rule in rules if stop_gradient(np.ones(20), np.square(errors), 2, rule, 0.1)]

    assert accepting([0.04] * 20) == ["all", "share", "pooled", "norm"]
    assert accepting([0.01] * 19 + [2]) == ["share"]
    assert accepting([0.01] * 15 + [0.1] * 5) == ["pooled", "norm"]
    assert accepting([0.2] * 20) == []


def test_the_step_distribution_finds_a_distant_best_step():
    for best in (1e-6, 1e5):
        distribution = StepDistribution(1.0)
        for _ in range(12):
            steps = distribution.draw(8)
            distribution.update(steps, (steps / best - 1) ** 2, baseline=1)
        assert best / 2 < distribution.centre < 2 * best


def test_steps_with_no_finite_loss_lose():
    steps, distribution = np.array([100.0, 1.0, 0.01]), StepDistribution(1.0)
    distribution.update(steps, np.array([np.nan, 0.4, 0.3]))
    assert distribution.centre < 0.1
    distribution.update(steps, np.full(3, np.nan))
    assert distribution.centre < 0.01


def test_the_same_seed_gives_the_same_bits(data):
    first, second = (glade.run(glas.Logistic(), data, seed=5).value for _ in range(2))
    np.testing.assert_array_equal(first.coef, second.coef)


@pytest.mark.parametrize("method", ["auto", "bgd"])
def test_error_ends_on_samples_with_bounds(data, problem, optimum, method):
    result = glade.run(glas.Logistic(method=method), data, error=0.1)
    objective = problem.objective(result.value.coef, result.value.intercept)
    assert not result.exact and not result.value.converged
    assert result.low < objective < result.high < 1.25 * result.low
    assert objective / optimum - 1 < 0.1
    assert result.rows_read < 2 * result.rows


def test_a_time_limit_returns_the_model_so_far_with_bounds(data, problem):
    result = glade.run(glas.Logistic(), data, time_limit=0)
    assert not result.exact and not result.value.converged
    assert result.low <= problem.objective(result.value.coef, result.value.intercept) * (1 + 1e-6)
    assert problem.objective(result.value.coef, result.value.intercept) <= result.high * (1 + 1e-6)


def test_a_resumed_run_goes_on_from_its_checkpoint(data, optimum, tmp_path):
    options = {"checkpoint": tmp_path / "checkpoint"}
    for partial in glade.stream(glas.Logistic(), data, **options):
        if partial.history[-1]["iteration"] == 2:
            break
    result = glade.run(glas.Logistic(), data, resume=True, **options)
    assert result.history[0]["iteration"] > 0
    assert result.value.objective == pytest.approx(optimum, rel=1e-6)


class Poisson(Objective):
    """A user's own loss. Large steps overflow it."""

    size, penalty = 3, Penalty(l2=0.5)

    def inputs(self):
        return {"x": "x", "count": "count"}

    def loss_and_gradient(self, chunk, weights, gradient):
        with np.errstate(over="ignore", invalid="ignore"):
            scores = chunk["x"] @ weights
            if gradient is not None:
                gradient += (np.exp(scores) - chunk["count"]) @ chunk["x"]
            return np.sum(np.exp(scores) - chunk["count"] * scores)


@dataclass
class PoissonRegression(Trainer):
    def objective(self, table):
        return Poisson()


@pytest.mark.parametrize("options", [{}, {"method": "bgd"}, {"method": "bgd", "candidates": "clock"}])
def test_a_users_loss_trains_by_every_method(options):
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) * 30
    count = rng.poisson(np.exp(x @ [0.03, -0.02, 0.01])).astype(float)
    fit = glade.run(PoissonRegression(**options), {"x": x, "count": count}).value
    best = minimize(
        lambda w: np.sum(np.exp(x @ w) - count * (x @ w)) + w @ w / 4,
        np.zeros(3),
        method="Nelder-Mead",
        tol=1e-12,
    )
    assert fit.converged
    assert fit.objective == pytest.approx(best.fun, rel=1e-6)


def test_candidates_and_history_shrink_to_fit_memory():
    wide = Poisson()
    wide.size, wide.loss_cost, wide.gradient_cost, wide.row_cost = 1000, 1, 1, 1e4
    counts, pairs = [], []
    for memory in (2e5, 4e5, 1e9):
        spare = spare_memory(wide, 2, memory)
        counts.append(Sizing(wide, DescentOptions(method="bgd"), 2, spare).choose(1000, 0, True)[0])
        pairs.append(len(QuasiNewton(wide, 1000, spare).steps))
    assert counts == [1, 4, 32]
    assert pairs == [1, 7, 30]
    with pytest.raises(glade.InputError, match="GB"):
        spare_memory(wide, 2, 1e5)
    with pytest.raises(glade.InputError, match="32 candidates"):
        Sizing(wide, DescentOptions(method="bgd", candidates=32), 2, 1e5)


@pytest.mark.parametrize(
    "options",
    [{"method": "bdg"}, {"candidates": 0}, {"step": 0.1}, {"tolerance": -1}, {"max_iterations": 1.5}],
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(glade.InputError, match=next(iter(options))):
        glas.Logistic(**options)
