"""What a descent method hands back, at the end and along the way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Fit:
    weights: np.ndarray
    objective: float
    converged: bool = False
    reason: str = "stopped early"  # the rule that ended training, in words for the user
    iterations: int = 0
    gap: float | None = None  # the estimated relative distance to the optimal objective
    low: float | None = None  # bounds on the objective, where it was estimated from a sample
    high: float | None = None
    exact: bool = True  # whether the objective was computed on every row
    step: float | None = None  # the last winning step size


# `report(fit, **record)` offers the best fit so far, and adds the record to the run's history.
Report = Callable[..., None]
