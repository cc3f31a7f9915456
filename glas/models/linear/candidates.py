"""A line of linear models, converted once for a pass and handed to the dense or the sparse kernel."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import glade
from glas.models.objective import Candidates, Line

from . import dense, sparse
from .tiles import DIAGONAL, GRADIENTS, GROUP, SLACK, SMOOTHED, TRUE, Models

if TYPE_CHECKING:
    from .objective import LinearObjective

_NO_WEIGHTS = np.empty(0)


class LinearCandidates(Candidates):
    objective: "LinearObjective"

    def __init__(self, objective: "LinearObjective", line: Line, blur: float = 0.0) -> None:
        self.objective, self.line = objective, line
        self.features, self.target, self.loss = objective.features, objective.target, objective.loss
        self.label_shift = objective.label_shift
        self.count, self.graded, self.size = len(line.steps), line.graded, objective.features.width + 1
        real, direction = objective.real, None if line.direction is line.origin else line.direction
        coefficients, shifts = (v if v is None else v[: self.size - 1] for v in (line.origin, direction))
        self.models = Models(
            self._layout().pack(line.origin[: self.size - 1], shifts, real),
            self._intercept(line.origin, coefficients) - self.label_shift,
            0.0 if direction is None else self._intercept(direction, shifts),
            line.steps,
            np.arange(self.count),
            line.graded,
            line.curved,
            float(objective.smoothing),
            float(blur),
        )
        self.real, self.alive = real, self.models.slots

    def __getstate__(self) -> dict[str, Any]:
        """Workers need only the packed models, which for a wide model is far less to send."""
        return {name: value for name, value in vars(self).items() if name not in ("objective", "line")}

    def keep(self, alive: np.ndarray) -> None:
        self.alive, graded = alive, int(np.count_nonzero(alive < self.graded))
        self.models = self.models._replace(steps=self.line.steps[alive], slots=alive, graded=graded)

    def fields(self) -> dict[str, Any]:
        columns = self.graded if self.graded <= 1 else -(-self.graded // GROUP) * GROUP
        return {
            "losses": glade.Additive((SLACK + 1, self.count)),
            "sums": glade.Additive((self.size if self.graded else 0, GRADIENTS + columns)),
        }

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        for _ in self.scan(state.losses, state.sums, chunk, np.empty((0, 0), self.real)):
            pass

    def scan(
        self, losses: np.ndarray, sums: np.ndarray, chunk: "glade.Chunk", bearings: np.ndarray
    ) -> Iterator[tuple[Any, np.ndarray, int]]:
        """Adds up the chunk piece by piece, yielding each as `Features.rows` does."""
        labels, weights = self.target.rows(chunk)
        if self.label_shift:
            labels -= self.label_shift
        weights = _NO_WEIGHTS if weights is None else weights
        kernel = self._layout().kernel(self.loss, self.real)
        vectors, steps, slots = map(
            glade.read_only, (self.models.vectors, self.models.steps, self.models.slots)
        )
        models = self.models._replace(vectors=vectors, steps=steps, slots=slots)
        for matrix, ranges, at in self.features.rows(chunk):
            ranges = glade.read_only(ranges)
            kernel(matrix, ranges, at, labels, weights, models, losses, sums, bearings)
            yield matrix, ranges, at

    def losses(self, state: Any) -> np.ndarray:
        return state.losses[..., SMOOTHED, :]

    def gradient(self, state: Any, candidate: int) -> np.ndarray:
        return self.objective.centred_gradient(state.sums[..., GRADIENTS + candidate])

    def diagonal(self, state: Any) -> np.ndarray | None:
        return self.objective.centred_diagonal(state.sums[:, DIAGONAL]) if self.line.curved else None

    def unsmoothed(self, state: Any, candidate: int) -> tuple[np.ndarray, np.ndarray | float]:
        if self.loss.corner is None:
            return super().unsmoothed(state, candidate)
        return state.losses[..., TRUE, candidate], state.losses[..., SLACK, candidate]

    def _layout(self) -> Any:
        return sparse if self.features.is_sparse else dense

    def _intercept(self, weights: np.ndarray, coefficients: Any) -> float:
        """Uses the coefficients as the kernel rounds them, so that the centring cancels exactly."""
        if not self.objective.fit_intercept:
            return 0.0
        return float(
            weights[-1] - coefficients.astype(self.objective.real, copy=False) @ self.objective.centre
        )
