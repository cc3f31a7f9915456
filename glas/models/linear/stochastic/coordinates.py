"""The coordinates that dense SGD works in, where the objective curves about equally in every direction."""

from dataclasses import dataclass, replace

import numpy as np

_WORTH_ROTATING = 20.0  # the least condition number


@dataclass(frozen=True)
class Coordinates:
    """A centred row x becomes z = (x * scale) @ rotation. Both penalties stay a sum over coordinates."""

    scale: np.ndarray  # zero for what is never trained: padding, constants, an unwanted intercept
    l1: np.ndarray
    l2: np.ndarray
    curvatures: np.ndarray  # of the summed loss
    rotation: np.ndarray | None = None

    def stretched(self, factors: np.ndarray | float) -> "Coordinates":
        """With `scale` multiplied by `factors`, which must be one number if there is a rotation."""
        squares = np.square(factors)
        return Coordinates(
            self.scale * factors,
            self.l1 * factors,
            self.l2 * squares,
            self.curvatures * squares,
            self.rotation,
        )

    def evened(self, curvatures: np.ndarray) -> "Coordinates":
        """Stretched so that the loss, given these curvatures, and the L2 term curve by one together."""
        total = curvatures + self.l2
        factors = np.divide(1, np.sqrt(total), out=np.zeros_like(total), where=total > 0)
        return replace(self, curvatures=curvatures).stretched(factors)

    def whitened(self, hessian: np.ndarray) -> "Coordinates":
        """Turned to the axes along which the loss's `hessian` and the L2 term are both diagonal."""
        used = np.flatnonzero(self.scale)
        evened = self.evened(np.diag(hessian))
        factors = evened.scale[used] / self.scale[used]
        hessian, l2 = hessian[np.ix_(used, used)] * np.outer(factors, factors), evened.l2[used]
        values, axes = np.linalg.eigh(hessian + np.diag(l2))
        if not len(used) or values[-1] < _WORTH_ROTATING * values[0]:
            return evened
        axes /= np.sqrt(values)
        l2_shares, turn = np.linalg.eigh((axes.T * l2) @ axes)
        rotation = np.eye(len(self.scale), dtype=np.float32)
        rotation[np.ix_(used, used)] = axes @ turn
        l2, curvatures = np.zeros((2, len(self.scale)))
        l2[used] = l2_shares.clip(0, 1)
        curvatures[used] = 1 - l2[used]
        return Coordinates(evened.scale, self.l1, l2, curvatures, rotation)

    def of_coefficients(self, coefs: np.ndarray) -> np.ndarray:
        """Weights on z, from rows of coefficients on x."""
        scaled = np.divide(coefs, self.scale, out=np.zeros_like(coefs), where=self.scale > 0)
        return scaled if self.rotation is None else np.linalg.solve(self.rotation.astype(float), scaled.T).T

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        return self.unrotated(weights.astype(np.float64)) * self.scale

    def unrotated(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # a candidate may have diverged
            return weights if self.rotation is None else weights @ self.rotation.T
