"""Which direction a batch descent follows, and how it samples: the slides' way, or the cheapest by cost."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glas.models.objective import Objective

from .convergence import Convergence
from .direction import Steepest
from .newton import Newton, hessian_price
from .quasi_newton import QuasiNewton
from .sampling import Approximate, Exact, Growing
from .steps import StepDistribution, StepLadder

# Prices of a Hessian, in passes: one that is no burden, and ones that a short and a long descent can afford.
CHEAP, MODEST, DEAR = 2, 10, 50
FORESIGHT = 10  # a forecast is trusted this many times as far ahead as descent has come


@dataclass(frozen=True)
class Strategy:
    direction: Steepest
    sampling: Exact
    distribution: StepDistribution | StepLadder = field(default_factory=StepLadder)
    examiner: Newton | None = None  # checks a claim of convergence that nothing else supports
    reserve: Newton | None = None  # takes over if `direction` proves the slower way
    reserve_price: float = np.inf  # of its whole descent, in passes

    def is_crawling(self, convergence: Convergence) -> bool:
        """Whether the reserve would finish sooner, or has already found a claim of convergence false."""
        spent = len(convergence.decrements)
        outlook = min(max(spent, convergence.iterations_left()), FORESIGHT * spent)
        return convergence.next_examination > 0 or (spent >= 4 and outlook > self.reserve_price)


def steepest(objective: Objective, run: Any, tolerance: float) -> Strategy:
    """`method="bgd"`."""
    rows, price = run.table.rows, hessian_price(objective, run)
    return Strategy(
        Steepest(objective, rows),
        Approximate(objective, rows),
        StepDistribution(1.0, seed=run.seed),
        examiner=Newton(objective, rows, tolerance) if price <= DEAR else None,
    )


def curvature_aware(objective: Objective, run: Any, tolerance: float, spare_memory: float) -> Strategy:
    """`method="auto"`: Newton's method if a Hessian is cheap, and otherwise L-BFGS for as long as it pays."""
    rows, price = run.table.rows, hessian_price(objective, run)
    newton = Newton(objective, rows, tolerance) if price < np.inf else None
    growing = Growing(objective, rows, must_confirm=not run.error)
    if newton and price <= (DEAR if growing.pays else CHEAP):
        return Strategy(newton, growing)

    objective.smoothing /= 10  # the widest stages serve only Newton steps, which overshoot a narrow corner
    hessians = 10 if objective.smoothing else 1 if objective.quadratic else 3
    return Strategy(
        QuasiNewton(objective, rows, spare_memory),
        Exact(),  # it learns from differences of gradients, which sampling noise would swamp
        examiner=newton if price <= MODEST and not np.any(objective.penalty.l2) else None,
        reserve=newton,
        reserve_price=hessians * price,
    )
