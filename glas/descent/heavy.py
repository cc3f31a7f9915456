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
    correlations: np.ndarray

    def minimise(self, point: Point, scales: np.ndarray) -> tuple[np.ndarray, float]:
        """The best move of the weights at `places`, and its gain. `scales` guess at the diagonal."""
        penalty = replace(self.objective.penalty, free=0)
        moves, gains = [], 0.0
        for group in self.places:
            guess = scales[group]
            lengths = np.sqrt(guess if point.diagonal is None else point.diagonal[group] + 1e-4 * guess)
            hessian = self.correlations * lengths * lengths[:, None]
            penalty.add_curvature(np.einsum("ii->i", hessian))
            quadratic = Quadratic(hessian, penalty, self.objective.precision)
            move, gain = quadratic.minimise(point.weights[group], point.gradient[group])
            moves.append(move)
            gains += gain
        return np.array(moves), gains
