"""The compiled passes against float64 NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit

import glade
from glas.descent.race import CandidateSums
from glas.features import Features, Target
from glas.models.linear.losses import HINGE, LOGISTIC, SQUARED
from glas.models.linear.objective import LinearObjective
from glas.models.objective import Line, Point


class Drive(glade.GLA):
    def __init__(self, passes):
        self.passes = passes

    def iterate(self, run):
        return [(yield from self.passes)]


def terms(loss, scores, y, smoothing):
    if loss is LOGISTIC:
        return np.logaddexp(0, -y * scores), -y * expit(-y * scores), expit(scores) * expit(-scores)
    if loss is SQUARED:
        return (scores - y) ** 2 / 2, scores - y, np.ones_like(y)
    shortfall = 1 - y * scores
    radius = np.hypot(shortfall, smoothing)
    return (shortfall + radius) / 2, -y * (1 + shortfall / radius) / 2, smoothing**2 / radius**3 / 2


def problem(x, loss, rng, weighted=False):
    rows = x.shape[0]
    y = rng.normal(50, 1, rows) if loss is SQUARED else np.resize([1.0, -1.0, -1.0], rows)
    weights = rng.uniform(0, 2, rows) if weighted else np.ones(rows)
    table = glade.as_table({"x": x, "y": y, "w": weights})
    target = Target.fit(table, "y", weight="w" if weighted else None, regression=loss is SQUARED)
    objective = LinearObjective(Features.fit(table, ["x"]), target, loss, 0, 0)
    centred = (x.toarray() if scipy.sparse.issparse(x) else x).astype(float) - objective.centre
    return table, objective, np.column_stack([centred, np.ones(rows)]), y, weights


def check_line(x, loss, count, graded, alive=None, size=1.0, weighted=False):
    rng = np.random.default_rng(x.shape[1])
    table, objective, rows, y, weights = problem(x, loss, rng, weighted)
    origin, direction = size * rng.normal(size=(2, objective.size))
    line = Line(origin, direction, rng.uniform(0.1, 1, count), graded, curved=True)
    sums = CandidateSums(objective, line)
    if alive:
        sums.candidates.keep(np.array(alive))

    def one_pass():
        return (yield glade.Pass(sums)).state

    (state,) = glade.run(Drive(one_pass()), table, workers=1).value
    precision = 200 * objective.precision
    for candidate in range(count):
        if alive and candidate not in alive:
            assert sums.candidates.losses(state)[candidate] == 0
            continue
        values, slopes, curvatures = terms(loss, rows @ line.weights(candidate), y, objective.smoothing)
        assert sums.candidates.losses(state)[candidate] == pytest.approx(weights @ values, rel=precision)
        if candidate < graded:
            expected, scale = (weights * slopes) @ rows, np.abs(slopes).sum() * np.abs(rows).max()
            np.testing.assert_allclose(
                sums.candidates.gradient(state, candidate), expected, atol=precision * scale
            )
        if candidate == 0 and graded and size == 1:
            squares = np.append(
                (weights * curvatures) @ (rows[:, :-1] + objective.centre) ** 2, weights @ curvatures
            )
            expected = objective.centred_diagonal(squares)
            np.testing.assert_allclose(
                sums.candidates.diagonal(state), expected, atol=precision * expected.max()
            )


def test_every_width_with_ragged_tiles():
    rng = np.random.default_rng(0)
    for width in range(1, 71):
        x = rng.normal(1, 1, (130 + width, width)).astype(np.float32)
        check_line(x, LOGISTIC, count=1, graded=1)
        check_line(x, LOGISTIC, count=7, graded=7)
        check_line(x, LOGISTIC, count=3, graded=1, size=1e4)


def test_every_width_without_avx():
    """Masked loads and fused multiply-adds are then emulated, and every vector is split."""
    narrow = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    script = f"import runpy; runpy.run_path({__file__!r})['test_every_width_with_ragged_tiles']()"
    subprocess.run([sys.executable, "-c", script], env=os.environ | narrow, check=True)


@pytest.mark.parametrize("loss", [LOGISTIC, HINGE, SQUARED], ids=lambda loss: loss.name)
def test_float64_rows_with_weights_and_dropped_candidates(loss):
    for width in (1, 3, 4, 13, 37):
        x = np.random.default_rng(1).normal(size=(4500, width))
        check_line(x, loss, count=32, graded=32, weighted=True)
        check_line(x, loss, count=9, graded=9, alive=[2, 7, 8])
        check_line(x, loss, count=5, graded=1, alive=[3], size=1e4)


@pytest.mark.parametrize(("width", "loss"), [(9, LOGISTIC), (70, HINGE), (40_000, LOGISTIC)])
def test_sparse_rows(width, loss):
    rng = np.random.default_rng(2)
    x = scipy.sparse.random(75, width, density=min(0.2, 20 / width), format="csr", random_state=rng)
    check_line(x, loss, count=1, graded=1, weighted=True)
    check_line(x, loss, count=6, graded=1, size=1e4)
    check_line(x, loss, count=11, graded=11, alive=[0, 9, 10])


def test_a_huge_margin_gives_its_own_size_as_loss_and_gradient():
    table = glade.as_table({"x": np.array([[1000.0], [0.0]]), "y": np.array([-1.0, 1.0])})
    objective = LinearObjective(Features.fit(table, ["x"]), Target.fit(table, "y"), LOGISTIC, 0, 0, False)
    gradient = np.zeros(1)
    loss = objective.loss_and_gradient(glade.Chunk(table, np.array([[0, 1]]), 0, {}), np.ones(1), gradient)
    assert (loss, gradient[0]) == (1000, 1000)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_hessian_of_all_rows_and_of_a_sample(sparse):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(20_000, 6)) * (rng.random((20_000, 6)) < 0.5)
    x[:, 0] = rng.normal(1e4, 1, len(x))
    table, objective, rows, y, weights = problem(
        scipy.sparse.csr_matrix(x) if sparse else x, LOGISTIC, rng, True
    )
    point = Point(rng.normal(size=7), 1.0, np.zeros(7), len(x), True, 1.0)
    expected = (rows.T * (weights * terms(LOGISTIC, rows @ point.weights, y, 0)[2])) @ rows
    for sampled, error in ((len(x), 1e-6), (4000, 0.1)):
        (found,) = glade.run(Drive(objective.hessian(point, sampled)), table).value
        np.testing.assert_allclose(found, expected, atol=error * expected.max())
