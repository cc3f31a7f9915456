"""The quadratic model of the objective around a point, minimised without touching the data."""

import numpy as np

import glade
from glas.models.penalty import Penalty

SWEEPS, ROUNDS = 10, 200
NARROW = 400  # up to this size SciPy's quicker factorisation does not repay its import


class Quadratic:
    """g.p + p'Hp / 2 + l1 |w + p|, where H is the loss's `hessian` plus the penalty's.

    It takes over `hessian`, and works on it scaled to a unit diagonal.
    """

    def __init__(self, hessian: np.ndarray, penalty: Penalty, precision: float) -> None:
        diagonal = hessian.diagonal().copy()
        penalty.add_curvature(diagonal)
        self.penalty, self.units = penalty, np.sqrt(diagonal)
        hessian /= self.units
        hessian /= self.units[:, None]
        self.hessian, ridge = hessian, max(4 * precision, 1e-14 * len(hessian) ** 0.5)
        # Dependent columns leave the matrix singular but for rounding, which the least ridge must outweigh.
        while (factor := _cholesky(hessian, ridge)) is None:
            if ridge > len(hessian):
                raise glade.GladeError(
                    "the objective's curvature is not finite; rescale the largest features"
                )
            ridge *= 10
        self.factor = factor

    def whiten(self, gradients: np.ndarray) -> np.ndarray:
        whitened = np.ascontiguousarray(gradients / self.units)
        _solve_lower(self.factor, whitened.reshape(-1, len(self.units)), False)
        return whitened

    def minimise(self, weights: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """The best move, and the gain that it promises."""
        slope = gradient / self.units
        if not self.penalty.l1:
            move = -_solve(self.factor, slope)
            return move / self.units, -float(slope @ move) / 2
        thresholds = np.zeros(len(weights))
        self.penalty.penalised(thresholds)[:] = self.penalty.l1 / self.penalty.penalised(self.units)
        start = weights * self.units
        target = _lasso(self.hessian, slope, start, thresholds)
        move = np.where(target == 0, -weights, (target - start) / self.units)
        return move, max(-_change(self.hessian, slope, start, target, thresholds), 0.0)


def _cholesky(matrix: np.ndarray, ridge: float) -> np.ndarray | None:
    """Sets the diagonal to 1 + `ridge`, and returns the lower factor if there is one."""
    np.fill_diagonal(matrix, 1 + ridge)
    if len(matrix) <= NARROW:
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return None
    from scipy.linalg import lapack

    upper, failed = lapack.dpotrf(matrix.T, clean=False)
    return None if failed else upper.T


def _solve(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    solution = vector.copy()
    _solve_lower(factor, solution[None], True)
    return solution


@glade.jit(fastmath=True, _nrt=False)
def _solve_lower(factor: np.ndarray, vectors: np.ndarray, and_upper: bool) -> None:
    """Divides each vector, in place, by the lower triangle of `factor`, and then perhaps by its transpose."""
    size = len(factor)
    for i in range(size):
        for v in range(len(vectors)):
            known = 0.0
            for j in range(i):
                known += factor[i, j] * vectors[v, j]
            vectors[v, i] = (vectors[v, i] - known) / factor[i, i]
    for i in range(size - 1 if and_upper else -1, -1, -1):
        for v in range(len(vectors)):
            found = vectors[v, i] = vectors[v, i] / factor[i, i]
            for j in range(i):
                vectors[v, j] -= factor[i, j] * found


def _lasso(hessian: np.ndarray, slope: np.ndarray, start: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Coordinate descent finds which weights are non-zero; a linear solve then settles correlated ones."""
    x, gained = start.copy(), 0.0
    for _ in range(ROUNDS):
        before, gradient = x.copy(), slope + hessian @ (x - start)
        _sweep(hessian, gradient, x, thresholds)
        settled = False
        while not settled:
            x, settled = _solve_on_support(hessian, slope + hessian @ (x - start), x, thresholds)
        gain = -_change(hessian, slope + hessian @ (before - start), before, x, thresholds)
        gained += gain
        gradient = slope + hessian @ (x - start)
        if gain <= 1e-6 * gained or np.all(np.abs(gradient[x == 0]) <= thresholds[x == 0] * (1 + 1e-9)):
            break
    return x


def _solve_on_support(
    hessian: np.ndarray, gradient: np.ndarray, x: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Moves towards the best point with the same signs. Tells whether it got there with none lost."""
    support = np.flatnonzero((x != 0) | (thresholds == 0))
    if not len(support):
        return x, True
    block, held, limits = hessian[np.ix_(support, support)], x[support], thresholds[support]
    if (factor := _cholesky(block, hessian[0, 0] - 1)) is None:
        return x, True
    move = _solve(factor, -(gradient[support] + limits * np.sign(held)))
    reach = np.divide(-held, move, np.full(len(held), np.inf), where=(held * move < 0) & (limits > 0))
    first = min(reach.min(), 1.0)
    # Stopping at the first weight to reach zero always gains. Going further may shed many at once.
    for step in [*(step for step in (1.0, 0.3, 0.1, 0.01) if step > first), first]:
        trial = np.where(reach <= step, 0, held + step * move)
        if step == first or _change(block, gradient[support], held, trial, limits) < 0:
            break
    x = x.copy()
    x[support] = trial
    return x, bool(reach.min() > 1)


def _change(
    hessian: np.ndarray, gradient: np.ndarray, old: np.ndarray, new: np.ndarray, thresholds: np.ndarray
) -> float:
    move = new - old
    return float(move @ (gradient + hessian @ move / 2) + thresholds @ (np.abs(new) - np.abs(old)))


@glade.jit(fastmath=True)
def _sweep(hessian: np.ndarray, gradient: np.ndarray, x: np.ndarray, thresholds: np.ndarray) -> None:
    for _ in range(SWEEPS):
        for j in range(len(x)):
            pull = x[j] * hessian[j, j] - gradient[j]
            new = (pull - min(max(pull, -thresholds[j]), thresholds[j])) / hessian[j, j]
            if abs(pull) <= thresholds[j]:
                new = 0.0
            if new != x[j]:
                move, x[j] = new - x[j], new
                for k in range(len(x)):
                    gradient[k] += move * hessian[j, k]
