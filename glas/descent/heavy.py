"""Newton steps on a wide model's few heavy weights, along whose valleys other directions would stall."""

from dataclasses import dataclass, replace

import numpy as np

from glas.models.objective import Objective, Point

from .quadratic import Quadratic


@dataclass(frozen=True)
class HeavyWeights:
    """See `Objective.heavy_weights`."""

    objective: Objective
    places: np.ndarray
    shape: np.ndarray

    def minimise(self, point: Point, scales: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The best move of the weights at `places`, its gain, and the most that the gain could be.

        `scales` stand in for the Hessian's diagonal where the point lacks it.
        """
        penalty = replace(self.objective.penalty, free=0)
        moves, gains, most = [], 0.0, 0.0
        for group in self.places:
            diagonal = (
                scales[group] if point.diagonal is None else point.diagonal[group] + 1e-4 * scales[group]
            )
            # One factor for all, since any other scaling would turn the valleys aside.
            factors = diagonal / self.shape.diagonal()
            quadratic = Quadratic(factors.mean() * self.shape, penalty, self.objective.precision)
            move, gain = quadratic.minimise(point.weights[group], point.gradient[group])
            moves.append(move)
            gains, most = gains + gain, most + gain * factors.mean() / factors.min()
        return np.array(moves), gains, most
