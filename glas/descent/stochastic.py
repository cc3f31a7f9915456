"""Stochastic gradient descent: plain and speculative. `sgd/approximate.py` steers the passes of both."""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import numpy as np

import glade
from glas.models.batched import BatchedModel
from glas.models.objective import Objective

from .fit import Fit, Report
from .options import DescentOptions
from .sgd.search import Search, Standing
from .sgd.settings import Settings, affordable_candidates
from .sgd.training import BATCH, STEP, Generation

Descent = Generator[glade.Pass, Any, Fit]
Checkpoint = Callable[[Generation], None]

_MOST_TRIALS = 3


def plain_sgd(search: Search, model: Generation, settings: Settings, checkpoint: Checkpoint) -> Descent:
    """One model. A step that the user gave stays fixed, and any other decays."""
    fixed_step = search.options.step
    while search.goes_on():
        step = fixed_step or search.model.decayed(settings.step, search.passes)
        outcome = yield from search.train_and_score(model, settings.fixed(step))
        search.record(outcome)
        search.standing.passes += 1
        model = outcome.children
        if search.has_diverged(outcome):
            if fixed_step:
                fit = yield from search.finish(search.from_best())
                return replace(fit, converged=False, reason=f"SGD diverged with step = {step:g}; lower it")
            model, settings.step = search.from_best(), settings.step / 4
        checkpoint(model)
    return (yield from search.finish(model))


def speculative_sgd(
    search: Search, parents: Generation, settings: Settings, s: int, checkpoint: Checkpoint
) -> Descent:
    """s parents and s settings give s^2 children. The best parent's children are the next parents."""
    while search.goes_on():
        outcome = yield from search.train_and_score(parents, settings.draw(s))
        settings.update(parents.settings, outcome.objectives, search.passes)
        search.record(outcome)
        search.standing.passes += 1
        parents = search.from_best() if search.has_diverged(outcome) else outcome.children
        checkpoint(parents)
    return (yield from search.finish(parents))


def find_step(
    search: Search, start: Generation, settings: Settings, count: int, rows: int
) -> Generator[glade.Pass, Any, Generation]:
    """Speculates on samples alone, until the best step lies inside the range tried. Returns the winner."""
    for _ in range(_MOST_TRIALS):
        tried = settings.draw(count)
        outcome = yield from search.trial(start, tried, rows)
        settings.learn(tried, outcome.objectives)
        winner = tried[outcome.best.index]
        if (
            math.isfinite(outcome.best.objective)
            and tried[:, STEP].min() < winner[STEP] < tried[:, STEP].max()
        ):
            break
    if math.isinf(outcome.best.objective):
        settings.step = float(settings.distribution.centre[STEP])
        return start
    settings.step, settings.batch_size = float(winner[STEP]), int(winner[BATCH])
    return outcome.children


def descend(
    objective: Objective,
    options: DescentOptions,
    run: Any,
    start: np.ndarray | None,
    report: Report,
    resumable: bool,
) -> Descent:
    """Minimises `objective` by the form of SGD that the options call for."""
    model = objective.stochastic() or BatchedModel(objective)
    s = affordable_candidates(model, objective.size, options, run)
    trial_rows = model.trial_rows if isinstance(options.candidates, str) and s > 1 else None
    if resumable and run.restored:
        model, standing, settings, generation = run.restored
    else:
        start = objective.start(run.seed) if start is None else start
        model = yield from model.calibrated(run, start)
        standing, settings = Standing(Fit(start, math.inf)), Settings(model, options, run.seed)
        generation = Generation(model.pack(start))
    tolerance = options.tolerance or (1e-4 if objective.smoothing else 1e-6)
    search = Search(model, options, tolerance, run, report, standing)

    def checkpoint(generation: Generation) -> None:
        if resumable:
            run.checkpoint((search.model, standing, settings, generation))

    if trial_rows and not search.passes:
        generation = yield from find_step(search, generation, settings, s * s, trial_rows)
    if trial_rows or s == 1:
        return (yield from plain_sgd(search, generation, settings, checkpoint))
    return (yield from speculative_sgd(search, generation, settings, s, checkpoint))
