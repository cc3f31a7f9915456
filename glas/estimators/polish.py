"""Taking a tiny problem to its optimum's last digits.

scikit-learn's protocol asks that a weight of 2 and a repeated row give predictions equal to seven digits. No
tolerance on the objective can promise that, since the objective is flat to fourteen there; Newton steps can.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import glade
from glas.descent.quadratic import Quadratic
from glas.descent.race import CandidateSums
from glas.models.linear.problem import Problem, Solution
from glas.models.linear.trainers import Logistic
from glas.models.objective import Line, Penalty, Point

MOST_WORK = 1e6  # rows times weights squared: about a millisecond's Hessian
STEPS = 3


@dataclass
class PolishedLogistic(Logistic):
    def solve(
        self,
        problem: Problem,
        penalty: Penalty,
        run: Any,
        start: Solution | None,
        report: Callable[..., None],
    ) -> Generator[Any, Any, Solution]:
        solution = yield from super().solve(problem, penalty, run, start, report)
        (objective,) = problem.objectives(penalty)
        fit, rows = solution.fit, run.table.rows
        if not (fit and fit.converged and penalty.l2) or rows * objective.size**2 > MOST_WORK:
            return solution
        weights = fit.weights
        hessian = yield from objective.hessian(Point.unscored(weights, rows), rows)
        quadratic, least_gain = Quadratic(hessian, objective.penalty, objective.precision), np.inf
        for _ in range(STEPS):
            sums = CandidateSums(objective, Line.through(weights))
            gradient = sums.candidates.gradient((yield glade.Pass(sums)).state, 0)
            objective.penalty.add_gradient(weights, gradient)
            direction, gain = quadratic.minimise(weights, gradient)
            if not gain < least_gain:
                return solution
            weights, least_gain = weights + direction, max(gain, 1e-12 * fit.objective)
        return replace(problem.solution([objective], [weights]), fit=fit)
