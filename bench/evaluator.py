"""The one judge of every contender's model: plain NumPy in float64, sharing no code with the product."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "logistic": lambda y, margins: np.logaddexp(0, -y * margins),
    "hinge": lambda y, margins: np.maximum(0, 1 - y * margins),
    "squared": lambda y, margins: (y - margins) ** 2 / 2,
    "softmax": lambda y, margins: np.logaddexp.reduce(margins, axis=1) - margins[np.arange(len(y)), y],
}


@dataclass(frozen=True)
class LinearProblem:
    """sum of loss(y, w.x + b) + l1 |w| + l2 / 2 |w|^2, for a dense or CSR matrix.

    `y` holds -1 and +1 for the logistic and hinge losses, and class numbers from 0 for softmax.
    """

    features: Any
    y: np.ndarray
    loss: str = "logistic"
    l1: float = 0.0
    l2: float = 1.0

    def objective(self, coef: Any, intercept: Any) -> float:
        """`coef` has a row for each class under softmax, and is one vector otherwise."""
        coef, intercept = np.asarray(coef, np.float64), np.asarray(intercept, np.float64)
        weights = coef.T if self.loss == "softmax" else coef.ravel()
        # Small blocks keep the float64 copy of dense rows in the cache.
        step = max((1 << 17) // len(weights), 1) if isinstance(self.features, np.ndarray) else 1 << 16
        total = self.l1 * np.abs(coef).sum() + self.l2 / 2 * np.square(coef).sum()
        for start in range(0, len(self.y), step):
            margins = self.features[start : start + step].astype(np.float64) @ weights + intercept
            total += LOSSES[self.loss](self.y[start : start + step], margins).sum()
        return float(total)

    def optimum(self) -> float:
        """The least logistic objective with an L2 penalty, by Newton's method. For narrow dense data."""
        if self.loss != "logistic" or self.l1:
            raise ValueError("only the L2-penalised logistic problem has a reference solver")
        width = self.features.shape[1]
        penalty = np.append(np.full(width, self.l2), 0)
        point, best = np.zeros(width + 1), np.inf
        while True:
            gradient, hessian = penalty * point, np.diag(penalty)
            for start in range(0, len(self.y), 4096):
                y = self.y[start : start + 4096]
                rows = np.column_stack([self.features[start : start + 4096], np.ones(len(y))])
                wrong = np.exp(-np.logaddexp(0, y * (rows @ point)))
                gradient -= (y * wrong) @ rows
                rows *= np.sqrt(wrong * (1 - wrong))[:, None]
                hessian += rows.T @ rows
            step = np.linalg.solve(hessian, gradient)
            while (value := self.objective((point - step)[:-1], (point - step)[-1])) > best * (1 + 1e-12):
                step /= 2
            point, best = point - step, value
            if gradient @ step < 1e-7 * best:  # convergence is quadratic, so the gap left is far smaller
                return best


def relative_gap(objective: float, optimum: float) -> float:
    return (objective - optimum) / abs(optimum)


def relative_error(found: Any, expected: Any) -> float:
    """The largest difference between two arrays, relative to the largest expected magnitude."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    if found.size != expected.size:
        return np.inf
    return float(np.abs(found.ravel() - expected.ravel()).max() / (np.abs(expected).max() or 1))


def rmse(predicted: Any, actual: Any) -> float:
    return float(np.sqrt(np.mean(np.square(np.asarray(predicted, np.float64) - np.asarray(actual)))))
