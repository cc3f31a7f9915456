"""Batch gradient descent, plain and speculative. `Descent` holds the parts that these two loops call on."""

from collections.abc import Generator
from typing import Any

import numpy as np

import glade
from glas.models.objective import Objective

from .descent import Descent
from .fit import Fit, Report
from .options import DescentOptions

Descending = Generator["glade.Pass", Any, Fit]


def plain_bgd(descent: Descent, weights: np.ndarray, step: float) -> Descending:
    """One fixed step against the gradient in each pass."""
    point = yield from descent.evaluate(weights)
    while True:
        proposal = yield from descent.direction.propose(point)
        if fit := (yield from descent.conclusion(point, proposal)):
            return fit
        weights = point.weights + descent.direction.move(point.weights, proposal.direction, step)
        descent.sharpen(point, proposal)
        point = yield from descent.evaluate(weights)
        if not np.isfinite(point.value):
            return (
                yield from descent.unconverged(
                    f"the objective diverged with step = {step:g}; try a smaller one"
                )
            )
        descent.record(point, [{"step": step, "loss": point.value, "dropped_at": None, "reason": None}])


def speculative_bgd(descent: Descent, weights: np.ndarray) -> Descending:
    """Each pass scores s steps along one direction, and the winner's gradient starts the next.

    With the steepest direction this is the slides' algorithm. `method="auto"` swaps in a curvature-aware one.
    """
    point = yield from descent.evaluate(weights)
    while True:
        proposal = yield from descent.direction.propose(point)
        if fit := (yield from descent.conclusion(point, proposal)):
            return fit
        if descent.sharpen(point, proposal):
            point = yield from descent.evaluate(point.weights)
            continue
        steps = descent.draw_steps()
        outcome = yield from descent.speculate(point, proposal.direction, steps)
        descent.distribution.update(steps, outcome.values, outcome.baseline)
        point = outcome.winner
        descent.record(point, outcome.records)


def descend(
    objective: Objective,
    options: DescentOptions,
    run: Any,
    start: np.ndarray | None,
    report: Report,
    resumable: bool,
) -> Descending:
    descent = Descent(objective, options, run, report, resumable)
    weights = descent.first_weights(start)
    return (
        speculative_bgd(descent, weights)
        if options.step is None
        else plain_bgd(descent, weights, options.step)
    )
