"""A line of linear models, converted once for a pass and handed to the dense or the sparse kernel."""

import copy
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
        self.real, self.label_shift, self.common = objective.real, objective.label_shift, objective.common
        self.count, self.graded, self.size = len(line.steps), line.graded, objective.features.width + 1
        self.alive = np.arange(self.count)

        steps, vectors = line.steps, [line.origin, line.direction]
        if line.direction is line.origin or (self.count == 1 and steps[0]):
            steps, vectors = np.zeros(1), [line.weights(0)]  # half as much for a wide model to fetch
        rounded = [vector[: self.size - 1].astype(self.real, copy=False) for vector in vectors]
        # The intercepts come from the coefficients as rounded, so that the centring cancels exactly.
        intercepts = [
            float(vector[-1] - coefficients @ objective.centre) if objective.fit_intercept else 0.0
            for vector, coefficients in zip(vectors, rounded, strict=True)
        ]
        self.packed = Models(
            self._layout().pack(rounded[0], rounded[1] if rounded[1:] else None, self.real),
            intercepts[0] - self.label_shift,
            float(sum(intercepts[1:])),
            steps,
            self.alive,
            line.graded,
            line.curved,
            float(objective.smoothing),
            float(blur),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Workers need only the packed models and the way to the rows, which is far less to send."""
        features = copy.copy(self.features)
        del features.mean, features.variance, features.nonzeros
        return vars(self) | {"features": features, "objective": None, "line": None}

    def keep(self, alive: np.ndarray) -> None:
        self.alive, graded = alive, int(np.count_nonzero(alive < self.graded))
        self.packed = self.packed._replace(steps=self.line.steps[alive], slots=alive, graded=graded)

    def fields(self) -> dict[str, Any]:
        columns = GRADIENTS + (self.graded if self.graded <= 1 else -(-self.graded // GROUP) * GROUP)
        return {
            "losses": glade.Additive((SLACK + 1, self.count)),
            "sums": glade.Additive((self.size if self.graded else 0, columns), self.sums_type),
            "common_sums": glade.Additive((len(self.common), columns)),
        }

    @property
    def sums_type(self) -> Any:
        return self.real if self.features.is_sparse else np.float64

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        for _ in self.scan(state.losses, state.sums, chunk, np.empty((0, 0), self.real)):
            pass
        if self.graded and len(self.common):
            # In float32 the sums of common features would soon be too large to notice one more row.
            state.common_sums += state.sums[self.common]
            state.sums[self.common] = 0

    def scan(
        self, losses: np.ndarray, sums: np.ndarray, chunk: "glade.Chunk", bearings: np.ndarray
    ) -> Iterator[tuple[Any, np.ndarray, int]]:
        """Adds up the chunk piece by piece, yielding each as `Features.rows` does."""
        labels, weights = self.target.rows(chunk)
        if self.label_shift:
            labels -= self.label_shift
        weights = _NO_WEIGHTS if weights is None else weights
        kernel, models = self._layout().kernel(self.loss, self.real), self.packed
        vectors, steps, slots = map(glade.read_only, (models.vectors, models.steps, models.slots))
        models = models._replace(vectors=vectors, steps=steps, slots=slots)
        for matrix, ranges, at in self.features.rows(chunk):
            ranges = glade.read_only(ranges)
            kernel(matrix, ranges, at, labels, weights, models, losses, sums, bearings)
            yield matrix, ranges, at

    def losses(self, state: Any) -> np.ndarray:
        return state.losses[..., SMOOTHED, :]

    def gradient(self, state: Any, candidate: int) -> np.ndarray:
        return self.objective.centred_gradient(self._column(state, GRADIENTS + candidate))

    def diagonal(self, state: Any) -> np.ndarray | None:
        return self.objective.centred_diagonal(self._column(state, DIAGONAL)) if self.line.curved else None

    def unsmoothed(self, state: Any, candidate: int) -> tuple[np.ndarray, np.ndarray | float]:
        if self.loss.corner is None:
            return super().unsmoothed(state, candidate)
        return state.losses[..., TRUE, candidate], state.losses[..., SLACK, candidate]

    def _column(self, state: Any, column: int) -> np.ndarray:
        sums = state.sums[..., column].astype(np.float64)
        sums[..., self.common] = state.common_sums[..., column]
        return sums

    def _layout(self) -> Any:
        return sparse if self.features.is_sparse else dense
