"""The coordinates that dense SGD works in, where the objective curves about equally in every direction."""

from dataclasses import dataclass, replace

import numpy as np

_WORTH_ROTATING = 20.0  # the least condition number
_SAFETY = 4.0  # the Hessian is an estimate, and errs on the steep side


@dataclass(frozen=True)
class Coordinates:
    """A centred row x becomes z = (x * scale) @ rotation. The L2 term stays a sum over coordinates."""

    scale: np.ndarray  # zero for what is never trained: padding, constants, an unwanted intercept
    l1: np.ndarray  # on the weights before rotation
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

    def whitened(self, hessian: np.ndarray, coefs: np.ndarray) -> "Coordinates":
        """Turned to the axes along which the loss's `hessian` at `coefs` and the L2 term are diagonal."""
        # The L1 term holds a weight near zero as a steep parabola would.
        sizes = np.abs(self.unscaled(coefs)) + np.diag(hessian) ** -0.5
        hessian = hessian + np.diag(self.l1 / sizes)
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
        return Coordinates(evened.scale, evened.l1, l2, curvatures, rotation)

    def newton_gap(self, hessian: np.ndarray, gradient: np.ndarray, coefs: np.ndarray) -> float:
        """How far `coefs`, where the loss has this `gradient`, may be above the least objective."""
        slope = gradient * self.scale + self.l2 * self.unscaled(coefs)
        return _SAFETY * float(slope @ np.linalg.solve(hessian + np.diag(self.l2 + 1e-12), slope)) / 2

    def pulls(self, drift: np.ndarray, share: float) -> tuple[np.ndarray, ...]:
        """For the kernel: a row's drift, its `share` of the penalties, and L1's axes if they are turned."""
        axes = self.rotation if self.rotation is not None and self.l1.any() else np.empty((0, 0))
        return tuple(part.astype(np.float32) for part in (drift, self.l1 * share, self.l2 * share, axes))

    def of_coefficients(self, coefs: np.ndarray) -> np.ndarray:
        """Weights on z, from rows of coefficients on x."""
        weights = self.unscaled(coefs)
        if self.rotation is not None:
            weights = np.linalg.solve(self.rotation.astype(float), weights.T).T
        with np.errstate(over="ignore"):  # a candidate may have diverged
            return weights.astype(np.float32)

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.unrotated(weights.astype(np.float64)) * self.scale

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        return np.divide(values, self.scale, out=np.zeros_like(values), where=self.scale > 0)

    def rotated(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.rotation is None else rows @ self.rotation

    def unrotated(self, weights: np.ndarray) -> np.ndarray:
        """The weights that give the same scores on rows that are only scaled."""
        with np.errstate(all="ignore"):
            return weights if self.rotation is None else weights @ self.rotation.T
