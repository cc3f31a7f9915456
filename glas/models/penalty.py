"""The elastic-net penalty."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Penalty:
    """`l1 * |w|_1 + l2 / 2 * |w|^2` over all weights but the last `free`, such as intercepts.

    `l2` is one number, or an array with an entry for each penalised weight.
    """

    l1: float = 0.0
    l2: float | np.ndarray = 0.0
    free: int = 0

    def penalised(self, vector: np.ndarray) -> np.ndarray:
        """The view of `vector` that the penalty applies to."""
        return vector[: len(vector) - self.free]

    def value(self, weights: np.ndarray) -> float:
        w = self.penalised(weights)
        return self._l2_product(w, w) / 2 + (self.l1 * float(np.abs(w).sum()) if self.l1 else 0.0)

    def along(self, origin: np.ndarray, direction: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The value at `origin + step * direction`, for each step."""
        if not steps.any():
            return np.full(len(steps), self.value(origin))
        w, p = self.penalised(origin), self.penalised(direction)
        values = self.value(origin) + steps * (self._l2_product(w, p) + steps * self._l2_product(p, p) / 2)
        if self.l1:
            moving = np.flatnonzero(p)
            w, p = w[moving], p[moving]
            values += self.l1 * (np.array([np.abs(w + step * p).sum() for step in steps]) - np.abs(w).sum())
        return values

    def add_gradient(self, weights: np.ndarray, gradient: np.ndarray) -> None:
        """Adds the gradient of the L2 term. The L1 term has none at zero, so directions deal with it."""
        self.penalised(gradient)[:] += self.l2 * self.penalised(weights)

    def add_curvature(self, diagonal: np.ndarray) -> None:
        self.penalised(diagonal)[:] += self.l2

    def least_slope(self, weights: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The shortest subgradient, given the smooth terms' `gradient`. It is zero just at an optimum."""
        if not self.l1:
            return gradient
        slope = gradient.copy()
        w, g = self.penalised(weights), self.penalised(slope)
        g += np.where(w == 0, -np.clip(g, -self.l1, self.l1), np.copysign(self.l1, w))
        return slope

    def shrink(self, weights: np.ndarray, rates: np.ndarray) -> None:
        """The L1 term's proximal step, in place: moves each weight up to `l1 * rate` towards zero."""
        if self.l1:
            w, reach = self.penalised(weights), self.l1 * self.penalised(rates)
            w -= np.clip(w, -reach, reach)

    def _l2_product(self, a: np.ndarray, b: np.ndarray) -> float:
        return float(a @ (self.l2 * b) if isinstance(self.l2, np.ndarray) else self.l2 * (a @ b))
