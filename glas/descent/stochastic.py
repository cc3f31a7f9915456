"""Stochastic gradient descent: plain and speculative. `sgd/approximate.py` steers the passes of both."""

import copy
import math
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

import glade
from glas.models.batched import BatchedModel
from glas.models.objective import Objective

from .descent import CORNER_TOLERANCE, SMOOTH_TOLERANCE
from .fit import Fit, Report
from .options import DescentOptions
from .sgd.search import Search
from .sgd.settings import Settings, affordable_candidates
from .sgd.standing import Standing
from .sgd.training import BATCH, STEP, Generation

Descent = Generator[glade.Pass, Any, Fit]
Checkpoint = Callable[[Generation], None]

_MOST_TRIALS = 3


def plain_sgd(search: Search, model: Generation, settings: Settings, checkpoint: Checkpoint) -> Descent:
    """One model. A step that the user gave stays fixed, and any other decays."""
    standing, fixed_step = search.standing, search.options.step
    while search.goes_on():
        step = fixed_step or search.model.decayed(settings.step, standing.passes)
        outcome = yield from search.train_and_score(model, settings.fixed(step))
        search.record(outcome)
        if standing.diverged or standing.jitters:
            settings.shrink(standing.diverged)
            if fixed_step:
                trouble = "diverged" if standing.diverged else "stopped improving, but did not settle,"
                standing.stop(
                    f"SGD {trouble} with step = {step:g}; lower it, or leave it out", converged=False
                )
        model = search.from_best() if standing.diverged else outcome.children
        standing.passes += 1
        checkpoint(model)
    return (yield from search.finish(model))


def speculative_sgd(
    search: Search, parents: Generation, settings: Settings, s: int, checkpoint: Checkpoint
) -> Descent:
    """s parents and s settings give s^2 children. The best parent's children are the next parents."""
    standing = search.standing
    while search.goes_on():
        outcome = yield from search.train_and_score(parents, settings.draw(s))
        search.record(outcome)
        settings.update(parents.settings, outcome.objectives, standing.passes)
        if standing.diverged or standing.jitters:
            settings.shrink(standing.diverged)
        parents = search.from_best() if standing.diverged else outcome.children
        standing.passes += 1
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
    offered = objective.stochastic() or BatchedModel(objective)
    s = affordable_candidates(offered, objective.size, options, run)
    trial_rows = offered.trial_rows if isinstance(options.candidates, str) and s > 1 else None
    start = objective.start(run.seed) if start is None else start
    if resumable and run.restored:
        learned, standing, settings, generation = run.restored
        model = learned or (yield from offered.calibrated(run, start))
    else:
        model = yield from offered.calibrated(run, start)
        tolerance = options.tolerance or (CORNER_TOLERANCE if objective.smoothing else SMOOTH_TOLERANCE)
        standing = Standing(Fit(start, math.inf), tolerance, objective.convex)
        settings = Settings(model, options, run.seed)
        generation = Generation(model.pack(start))
    search = Search(model, options, run, report, standing)

    def checkpoint(generation: Generation) -> None:
        if resumable:
            learned = None if search.model is offered else search.model
            run.checkpoint((learned, copy.copy(standing), copy.deepcopy(settings), generation))

    if trial_rows and not search.passes:
        generation = yield from find_step(search, generation, settings, s * s, trial_rows)
    if trial_rows or s == 1:
        return (yield from plain_sgd(search, generation, settings, checkpoint))
    return (yield from speculative_sgd(search, generation, settings, s, checkpoint))
