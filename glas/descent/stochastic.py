"""Stochastic gradient descent: plain and speculative. `sgd/approximate.py` steers the passes of both."""

import copy
import math
from collections.abc import Generator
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

_MOST_TRIALS = 3


def plain_sgd(search: Search, settings: Settings, model: Generation) -> Descent:
    """One model. A step that the user gave stays fixed, and any other decays."""
    while search.goes_on():
        outcome = yield from search.train_and_score(model, settings.single(search.model, search.passes))
        search.test_convergence(outcome)
        model = search.next_parents(outcome)
    return (yield from search.finish(model))


def speculative_sgd(search: Search, settings: Settings, parents: Generation) -> Descent:
    """s parents and s steps give s^2 children. The best parent's children are the next parents."""
    while search.goes_on():
        steps = settings.draw(settings.s, search.model, search.passes)
        outcome = yield from search.train_and_score(parents, steps)
        search.test_convergence(outcome)
        settings.update(parents.settings, outcome.objectives, search.model, search.passes)
        settings.update_s(len(parents), outcome.seconds / outcome.rows)
        parents = search.next_parents(outcome)
    return (yield from search.finish(parents))


def find_step(
    search: Search, settings: Settings, start: Generation, rows: int
) -> Generator[glade.Pass, Any, Generation]:
    """Speculates on samples alone, until the best step lies inside the range tried. Returns the winner."""
    for _ in range(_MOST_TRIALS):
        steps = settings.draw(settings.s**2, search.model, 0)
        objectives, winner = yield from search.trial(start, steps, rows)
        settings.learn(steps, objectives, 0)
        best = objectives.argmin()
        if math.isfinite(objectives[best]) and best not in (steps[:, STEP].argmin(), steps[:, STEP].argmax()):
            break
    if math.isinf(objectives[best]):
        settings.scale *= float(settings.distribution.centre[STEP])
        return start
    settings.scale, settings.batch_size = (
        float(steps[best, STEP]) / search.model.step,
        int(steps[best, BATCH]),
    )
    return winner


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
    start = objective.start(run.seed) if start is None else start
    if resumable and run.restored:
        learned, standing, settings, generation = run.restored
        model = learned or (yield from offered.calibrated(run, start))
    else:
        model = yield from offered.calibrated(run, start)
        tolerance = options.tolerance or (CORNER_TOLERANCE if objective.smoothing else SMOOTH_TOLERANCE)
        standing = Standing(Fit(start, math.inf), tolerance, objective.convex)
        settings, generation = Settings(model, options, s, run.seed), Generation(model.pack(start))

    def checkpoint(generation: Generation) -> None:
        if resumable:
            learned = None if search.model is offered else search.model
            run.checkpoint((learned, copy.copy(standing), copy.deepcopy(settings), generation))

    search = Search(model, options, run, report, checkpoint, standing, settings)
    trial_rows = model.trial_rows if options.candidates == "auto" and s > 1 else None
    if trial_rows and not search.passes:
        generation = yield from find_step(search, settings, generation, trial_rows)
    algorithm = plain_sgd if trial_rows or s == 1 else speculative_sgd
    return (yield from algorithm(search, settings, generation))
