"""What batch descent asks of a model: a sum of losses over rows, plus a penalty, on a flat vector of weights.

A model of your own sets `size` and `penalty` and writes `inputs` and `loss_and_gradient`. All the rest is
optional, and buys speed or a firmer stop.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade

from .penalty import Penalty

__all__ = ["Candidates", "Line", "Objective", "Penalty", "Point"]


@dataclass(frozen=True)
class Line:
    """The candidate models `origin + step * direction`. The first `graded` of them need gradients."""

    origin: np.ndarray
    direction: np.ndarray
    steps: np.ndarray
    graded: int
    curved: bool = False  # whether the Hessian's diagonal would be of use

    @classmethod
    def through(cls, weights: np.ndarray, graded: int = 1, curved: bool = False) -> "Line":
        """The line whose only candidate is `weights`."""
        return cls(weights, weights, np.zeros(1), graded, curved)

    def weights(self, candidate: int) -> np.ndarray:
        step = self.steps[candidate]
        if step == 1:
            return self.origin + self.direction
        return self.origin + step * self.direction if step else self.origin


@dataclass
class Point:
    """A model and what a pass learned about it, scaled up to the whole table."""

    weights: np.ndarray
    value: float  # what descent minimises: the loss, smoothed if it has a corner, plus the penalty
    gradient: np.ndarray  # of the loss and the L2 term
    rows: int  # how many rows these figures rest on
    exact: bool
    objective: float  # `value` without the smoothing
    margin: float = 0.0  # half the width of the confidence interval around `objective`
    noise: float = 0.0  # how far above the optimum the sampling error in `gradient` would leave a step
    slack: float = 0.0  # the part of the duality gap that only less smoothing can remove
    diagonal: np.ndarray | None = None  # of the loss's Hessian, here or at a nearby candidate

    @classmethod
    def unscored(cls, weights: np.ndarray, rows: int) -> "Point":
        """Enough to ask for the Hessian at `weights`, in a table of `rows` rows."""
        return cls(weights, np.nan, np.full_like(weights, np.nan), rows, True, np.nan)


class Objective:
    """The function to minimise. It travels to the workers, so it holds no table."""

    size: int
    penalty: Penalty

    # Without convexity there is no gap to certify, and descent stops when the objective stops improving.
    convex = True
    # Whether the Hessian is the same everywhere.
    quadratic = False
    # The width over which a corner in the loss is rounded off. Descent narrows it on a copy.
    smoothing = 0.0
    # The relative precision of the kernels' arithmetic.
    precision = float(np.finfo(np.float64).eps)

    # The cost model, in rough CPU cycles for a row: one model's loss and gradient; each further candidate's
    # loss; its gradient; and `add_hessian`. None means that a further candidate costs as much as the first,
    # or that there is no Hessian.
    row_cost = 1000.0
    loss_cost: float | None = None
    gradient_cost: float | None = None
    hessian_cost: float | None = None
    # The fewest rows that make a useful sample, which is more where some rows are rare and matter much.
    least_sample = 0

    def inputs(self) -> dict[str, Any]:
        """The columns that the losses read, as in `GLA.inputs`."""
        raise NotImplementedError

    def loss_and_gradient(
        self, chunk: "glade.Chunk", weights: np.ndarray, gradient: np.ndarray | None
    ) -> float:
        """The sum of the chunk's losses. Adds their gradient to `gradient`, if given. No penalty."""
        raise NotImplementedError

    def start(self, seed: int) -> np.ndarray:
        return np.zeros(self.size)

    def scales(self) -> np.ndarray | None:
        """A guess at the diagonal of the whole loss's Hessian, such as counts, to even out the weights."""
        return None

    def balanced(self, vector: np.ndarray) -> np.ndarray:
        """`vector`, less any part that cannot change the loss and that the optimum is known to lack."""
        return vector

    def candidates(self, line: Line) -> "Candidates":
        """Override this to score a whole line at once, or to convert the weights just once for a pass."""
        return Candidates(self, line)

    def stochastic(self) -> Any:
        """The model's `StochasticModel`, for SGD. Without one, SGD calls `loss_and_gradient` on batches."""
        return None

    def add_hessian(self, chunk: "glade.Chunk", weights: np.ndarray, hessian: np.ndarray) -> None:
        """Adds the Hessian of the chunk's losses to the square array. Set `hessian_cost` to have it used."""
        raise NotImplementedError

    def hessian(
        self, point: Point, rows: int, everywhere: bool = False, blur: float = 0.0
    ) -> Generator["glade.Pass", Any, np.ndarray]:
        """Estimates the Hessian of the whole loss from about `rows` rows.

        `everywhere` means that a plain sample misses rows that matter. Rows that lie within `blur` of the
        loss's corner should count as curved.
        """
        sample = yield glade.Pass(_HessianSum(self, point.weights), rows=4 * rows if everywhere else rows)
        return sample.state.hessian * (sample.rows / sample.rows_read)

    def hessian_diagonal(self, hessian: np.ndarray) -> np.ndarray:
        """What `Candidates.diagonal` would give for the rows behind `hessian`."""
        return hessian.diagonal()

    def heavy_weights(self) -> Generator["glade.Pass", Any, tuple[np.ndarray, np.ndarray] | None]:
        """The few weights that the penalty hardly holds, for a model too wide for a whole Hessian.

        Their places, as [groups, count], and the Hessian within any one group, up to a factor.
        """
        yield from ()
        return None

    def gap_bound(self, point: Point, apart: np.ndarray | None = None) -> float:
        """A bound, such as a duality gap, on how far an exact point's `value` is from the least.

        It leaves out the share of the weights `apart`, which the caller judges by their curvature.
        """
        return np.inf

    def why_unbounded(self, point: Point) -> str | None:
        """The reason, if this exact point shows that no finite weights reach the least value."""
        return None


class Candidates:
    """Sums the losses and gradients of a line's models in one pass. Threads share it."""

    def __init__(self, objective: Objective, line: Line) -> None:
        self.objective, self.line = objective, line
        self.keep(np.arange(len(line.steps)))

    def keep(self, alive: np.ndarray) -> None:
        """Scores only these candidates, given in rising order, from now on."""
        self.alive = alive
        self.models = [self.line.weights(candidate) for candidate in alive]

    def fields(self) -> dict[str, Any]:
        """The pass's state, which the methods below read."""
        return {
            "losses": glade.Additive(len(self.line.steps)),
            "gradients": glade.Additive((self.line.graded, self.objective.size)),
        }

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        for candidate, weights in zip(self.alive, self.models, strict=True):
            gradient = state.gradients[candidate] if candidate < self.line.graded else None
            state.losses[candidate] += self.objective.loss_and_gradient(chunk, weights, gradient)

    def losses(self, state: Any) -> np.ndarray:
        """Each candidate's summed loss. Here and below, the state may have a leading axis of parts."""
        return state.losses

    def gradient(self, state: Any, candidate: int) -> np.ndarray:
        """A graded candidate's summed gradient."""
        return state.gradients[..., candidate, :]

    def diagonal(self, state: Any) -> np.ndarray | None:
        """The diagonal of the summed Hessian at the first living candidate, where that comes cheaply."""
        return None

    def unsmoothed(self, state: Any, candidate: int) -> tuple[np.ndarray, np.ndarray | float]:
        """A graded candidate's summed loss without smoothing, and its `Point.slack`."""
        return self.losses(state)[..., candidate], 0.0


class _HessianSum(glade.GLA):
    def __init__(self, objective: Objective, weights: np.ndarray) -> None:
        self.objective, self.weights = objective, weights

    def inputs(self) -> dict[str, Any]:
        return self.objective.inputs()

    def init(self) -> dict[str, Any]:
        return {"hessian": glade.Additive((self.objective.size, self.objective.size))}

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        self.objective.add_hessian(chunk, self.weights, state.hessian)
