"""The SVM on sparse rows of small norm, such as TF-IDF, by ascent on its dual, a row at a time.

Such rows are all but separable, so many lie on the hinge's corner, where smoothed descent crawls. This is the
method of Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), with an unpenalised intercept.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

import glade
from glas import simd
from glas.descent.fit import Fit, Report

from .objective import LinearObjective
from .scores import scores

_MOST_STIFFNESS = 150.0  # a row's weight times its squared norm, over l2; the sweeps needed grow with it
_MOST_IDLE_WORKERS, _SMALL_BYTES = 3, 256 << 20
_MOST_ROUNDS, _MOST_SWEEPS = 100, 8
_INTERCEPT_SHARE = 0.1  # of a typical row's squared norm, which the intercept has as a feature


def suits(objective: LinearObjective, run: Any) -> bool:
    """Rows are visited in random order on one thread, so all of them must lie in this machine's memory."""
    features, penalty, table = objective.features, objective.penalty, run.table
    if not (features.is_sparse and features.in_place and penalty.l2) or penalty.l1 or run.filtered:
        return False
    column = table[features.columns[0]]
    stiffness = _mean_square(objective) * objective.target.total_weight / table.rows / penalty.l2
    is_wide = features.width > table.rows / 10  # with many rows to a feature, Newton steps are quicker
    is_at_hand = len(column) == table.rows and column.nbytes < run.memory / 2
    wastes_little = run.workers - 1 <= _MOST_IDLE_WORKERS or column.nbytes < _SMALL_BYTES
    return is_wide and is_at_hand and wastes_little and 0 < stiffness <= _MOST_STIFFNESS


def ascend(
    objective: LinearObjective, tolerance: float, most_rounds: int, run: Any, report: Report
) -> Generator[Any, Any, Fit]:
    """A round sweeps the rows that may still move, and then scores all rows for the duality gap."""
    features, l2, rows = objective.features, objective.penalty.l2, run.table.rows
    everything = glade.Chunk(run.table, np.array([[0, rows]]))
    matrix, _, _ = next(features.rows(everything))
    y, caps = objective.target.weighted_rows(everything)
    duals, coef, intercept = np.zeros(rows), np.zeros(features.width), 0.0
    intercept_square = _INTERCEPT_SHARE * _mean_square(objective) * objective.fit_intercept
    random, active, best = np.random.default_rng(run.seed), np.arange(rows), Fit(coef, np.inf)
    for number in range(1, min(most_rounds, _MOST_ROUNDS) + 1):
        sweeps = min(4 * rows // max(len(active), 1), _MOST_SWEEPS)
        for _ in range(sweeps):
            # Carrying the imbalance into the intercept at each sweep is what drives it to zero.
            intercept += intercept_square * (duals @ y) / l2
            random.shuffle(active)
            intercept = _sweep(*matrix, active, y, caps, l2, intercept_square, duals, coef, intercept)
        run.count_rows(sweeps * len(active) + rows)

        shortfalls = 1 - y * scores(features, everything, coef[None], np.array([intercept]))[:, 0]
        penalty = l2 / 2 * (coef @ coef)
        value = float(caps @ np.maximum(shortfalls, 0) + penalty)
        imbalance = abs(duals @ y) * objective.fit_intercept
        floor = duals.sum() - penalty - imbalance * (1 + abs(intercept))
        if value < best.objective:
            best = Fit(objective.weights(coef, intercept), value)
        best = replace(best, iterations=number, gap=(best.objective - floor) / best.objective)
        report(best, rows=sweeps * len(active) + rows)
        if best.objective - floor <= tolerance * best.objective:
            reason = f"the objective is within {tolerance:g} of the optimum, by the duality gap"
            return replace(best, converged=True, reason=reason)
        active = _movable(duals, caps, shortfalls)
        yield []  # no scan, but the engine's turn to stream an answer or end the run
    return best


def _mean_square(objective: LinearObjective) -> float:
    return float(np.sum(objective.features.variance + objective.features.mean**2))


def _movable(duals: np.ndarray, caps: np.ndarray, shortfalls: np.ndarray) -> np.ndarray:
    """All rows but those held at a bound by more than the scores are likely to shift."""
    pull = np.where(duals > 0, -shortfalls, -np.inf), np.where(duals < caps, shortfalls, -np.inf)
    urge = np.maximum(*pull)
    return np.flatnonzero(urge >= -max(urge.max(), 0))


@glade.jit(fastmath=True, _nrt=False)
def _sweep(
    offsets: Any,
    indices: Any,
    values: Any,
    order: Any,
    y: Any,
    caps: Any,
    l2: float,
    intercept_square: float,
    duals: Any,
    coef: Any,
    intercept: float,
) -> float:
    """Sets each row's dual to its best value, and keeps `coef` in step. Returns the intercept."""
    last = len(order) - 1
    for place, row in enumerate(order):
        distant, coming = order[min(place + 6, last)], order[min(place + 2, last)]
        for array in (y, caps, duals):
            simd.prefetch(array, distant)
        simd.prefetch(offsets, distant)
        for entry in range(offsets[coming], offsets[coming + 1], 8):
            simd.prefetch(indices, entry)
            simd.prefetch(values, entry)
        score, square = intercept, intercept_square + 1e-300
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            score += values[at] * coef[np.uint32(indices[at])]
            square += np.float64(values[at]) ** 2
        dual = min(max(duals[row] + l2 * (1 - y[row] * score) / square, 0.0), caps[row])
        if dual != duals[row]:
            step, duals[row] = (dual - duals[row]) * y[row] / l2, dual
            intercept += step * intercept_square
            for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                coef[np.uint32(indices[at])] += step * values[at]
    return intercept
