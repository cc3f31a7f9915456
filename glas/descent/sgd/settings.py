"""How many settings a pass tries, and the distribution that they are drawn from."""

import logging
import math
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import StochasticModel

from ..options import DescentOptions
from ..steps import StepDistribution
from .training import BATCH, STEP

log = logging.getLogger("glade")

_FIRST_SPREAD, _LATER_SPREADS = 1.5, (0.9, 1.3)  # of a logarithm
_FIRST_BATCH, _LARGEST_BATCH = 8, 1024
_LEAST_CLOCKED, _MOST_CLOCKED = 2, 8
_CLOCK_TOLERANCE = 1.5


class Settings:
    """Draws rows of (step, batch size). With `batch_size="auto"` the two come from one joint distribution.

    What is learned from a pass serves two passes later, when the best step is smaller. So the distribution
    is over multiples of the model's own guess for each pass.
    """

    def __init__(self, model: StochasticModel, options: DescentOptions, s: int, seed: int) -> None:
        self.most_clocked = s if options.candidates == "clock" else 0
        self.s = min(s, _LEAST_CLOCKED) if self.most_clocked else s
        self.paces: dict[int, float] = {}  # the seconds that a row took, by s
        self.fixed_step = options.step if s == 1 else None
        self.searches_batch = options.batch_size == "auto"
        batch = max(_FIRST_BATCH, model.batch_size) if self.searches_batch else options.batch_size
        self.batch_size = int(batch or model.batch_size)
        # Averaging over a larger batch allows a larger step, but not without limit.
        self.scale = min(self.batch_size / model.batch_size, 8.0)
        self.guesses: dict[int, float] = {}  # by pass
        multiple = options.step / (model.step * self.scale) if options.step else 1.0
        centre = [multiple, self.batch_size][: 1 + self.searches_batch]
        self.distribution = StepDistribution(centre, _FIRST_SPREAD, seed)

    def single(self, model: StochasticModel, passes: int) -> np.ndarray:
        return np.array(
            [[self.fixed_step or model.decayed(model.step * self.scale, passes), self.batch_size]]
        )

    def draw(self, count: int, model: StochasticModel, passes: int) -> np.ndarray:
        self.guesses[passes] = guess = model.decayed(model.step * self.scale, passes)
        draws = self.distribution.draw(count)
        sizes = np.rint(draws[:, BATCH]).clip(1, _LARGEST_BATCH) if self.searches_batch else self.batch_size
        return np.column_stack(np.broadcast_arrays(draws[:, STEP] * guess, sizes))

    def learn(self, settings: np.ndarray, objectives: np.ndarray, drawn_in: int) -> None:
        multiples = settings / [self.guesses.pop(drawn_in), 1]
        self.distribution.update(multiples[:, : 1 + self.searches_batch], objectives)

    def update(
        self, settings: np.ndarray | None, objectives: np.ndarray, model: StochasticModel, passes: int
    ) -> None:
        """Learns from the objectives that the last pass's `settings` reached."""
        if settings is None:
            return
        distribution = self.distribution
        self.learn(settings, objectives, passes - 1)
        distribution.mean[STEP] *= model.step_memory
        # A few noisy passes justify neither a narrow range nor a leap.
        spreads = np.sqrt(np.diag(distribution.covariance))
        change = spreads.clip(*_LATER_SPREADS) / spreads
        distribution.covariance *= np.outer(change, change)

    def update_s(self, parents: int, pace: float) -> None:
        """Under candidates="clock", s doubles while a row's time stays within a tolerance, else halves."""
        if self.most_clocked and parents == self.s:
            self.paces[self.s] = pace
            if pace > _CLOCK_TOLERANCE * self.paces.get(self.s // 2, math.inf):
                self.s //= 2
            elif 2 * self.s <= self.most_clocked:
                self.s *= 2


def affordable_candidates(model: StochasticModel, parameters: int, options: DescentOptions, run: Any) -> int:
    """s: the user's, if it fits in memory, or else the model's own choice, shrunk until it does."""
    fixed = options.candidates if not isinstance(options.candidates, str) else None
    if options.candidates == "auto" and options.step is not None and options.batch_size != "auto":
        fixed = 1
    wanted = fixed or (_MOST_CLOCKED if options.candidates == "clock" else model.candidates)
    for s in range(wanted, 0, -1):
        needed = memory_needed(model, parameters, s, options.parallel, run.workers)
        if needed <= run.memory:
            if s < wanted:
                log.info("trying %d step sizes at a time rather than %d, to fit in memory", s, wanted)
            return s
        if fixed:
            break
    advice = 'lower candidates or leave it "auto"' if s > 1 else 'use fewer workers, or parallel = "no_lock"'
    raise glade.InputError(
        f"SGD with {s} step sizes trains {s * s:,} models of {parameters:,} weights, which needs about "
        f"{needed / 1e9:,.1f} GB, and {run.memory / 1e9:,.1f} GB of memory is free; {advice}"
    )


def memory_needed(model: StochasticModel, parameters: int, s: int, parallel: str, workers: int) -> int:
    """The bytes in use at a pass's peak."""
    children = model.lane_bytes(parameters, s * s) * (workers + 1 if parallel == "merge" else 3)
    parents_and_snapshots = model.lane_bytes(parameters, s) * 6
    best_and_preconditioner = 8 * parameters * 6
    return children + parents_and_snapshots + best_and_preconditioner
