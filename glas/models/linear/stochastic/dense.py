"""Linear SGD on dense rows, in coordinates where the features are standardised and, if few, uncorrelated.

Scoring the parents also gives their gradients. In the next pass the best of them is the *anchor*: a row
moves a child by its slope less its slope at the anchor, and the anchor's mean gradient makes up the rest.
The steps keep their mean and lose most of their noise, as in SVRG, at no cost in passes.
"""

import copy
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import Frozen, Lesson, Moves, StochasticModel, in_groups

from . import curvature, dense_kernels
from .base import LinearStochastic
from .coordinates import Coordinates
from .dense_kernels import AVERAGE, MOVING, VECTOR

WIDEST_WHITENED = 320  # whitening a row costs its width squared
_FIRST_SAMPLE_ROWS, _FEWEST_BLOCKS = 20_000, 32_768
_LEAST_WORKER_ROWS = 16_384  # the average of many models, each fitted to few rows, is a poor one
_LEAST_BEND = 0.003  # of the greatest: a step may bring a row back to where the loss is curved
_FIRST_SMOOTHING, _NARROWEST_BEND = 1.0, 0.03  # widths of the hinge's corner
_FIRST_REACH, _ANCHORED_REACH = 30, 6  # in Newton steps; the curvature at the start is far too great
_GROUP_BYTES = 4 << 20  # of rows shuffled together

Group = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows that are scaled but not rotated, labels, weights


class DenseModel(LinearStochastic):
    """Rows end in the intercept's constant feature, which is a zero centred on minus one."""

    dimensions: float  # how many directions the loss, rather than the penalty, decides
    rows: int
    workers: int
    step_memory = 0.3

    def __init__(self, objective: Any) -> None:
        super().__init__(objective)
        features, width = self.features, self.features.width
        self.length, self.is_narrow = (width // VECTOR + 1) * VECTOR, width <= WIDEST_WHITENED
        self.centre, self.variances, l1, l2 = np.zeros((4, self.length))
        self.centre[: width + 1] = np.append(features.mean, -1) * self.fit_intercept
        self.variances[: width + 1] = np.append(objective.spread, self.fit_intercept)
        l1[:width], l2[:width] = self.penalty.l1, self.penalty.l2
        units = Coordinates((self.variances > 0).astype(float), l1, l2, self.variances)
        self.standard = self.coordinates = units.evened(self.curvature * self.variances)
        self.passes = 0
        self.anchor: np.ndarray | None = None  # its weights, on rows that are not rotated
        self.drift = np.zeros(self.length)  # the anchor's mean gradient

    def calibrated(self, run: Any, weights: np.ndarray) -> Generator[glade.Pass, Any, StochasticModel]:
        model, coefs = copy.copy(self), self._coefficients(weights)
        model.rows = run.table.rows
        model.workers = min(run.workers, max(2, model.rows // _LEAST_WORKER_ROWS))
        # A rare feature's rows are often neighbours, yet every worker needs some, or the drift overshoots.
        model.block_rows = None if run.table.shuffled else max(1, model.rows // _FEWEST_BLOCKS)
        coordinates = self.standard
        if self.is_narrow:
            survey = glade.Pass(_FirstSurvey(model, coefs), _FIRST_SAMPLE_ROWS, block_rows=model.block_rows)
            sample = yield survey
            rows = sample.state.surveyed[0] * model.rows / sample.rows_read
            coordinates = self.standard.whitened(self._curvature(sample.state, rows).cautious, coefs)
        model._move_to(coordinates)
        model.step = model._guess()
        return model

    def notes(self, parents: int) -> dict[str, Any]:
        gradients = {"gradients": glade.Additive((parents, self.length))}
        return gradients | (curvature.fields(self.length) if self.is_narrow else {})

    def taught(self, lesson: Lesson, children: np.ndarray) -> tuple[StochasticModel, np.ndarray]:
        """A classifier's curvature moves to the rows near its boundary. A pass starts from averages."""
        model, old = copy.copy(self), self.coordinates
        model.passes, model.anchor, model.drift, model.gap = self.passes + 1, None, 0 * self.drift, np.inf
        coefs = old.coefficients(children[:, AVERAGE])
        sound = coefs[np.isfinite(coefs).all(axis=1)]
        found = self._curvature(lesson.notes, lesson.rows) if self.is_narrow else None
        if found and np.isfinite(found.cautious).all() and len(sound):
            model._move_to(self.standard.whitened(found.cautious, sound[(len(sound) - 1) // 2]))

        parent = old.coefficients(lesson.parents[lesson.best, AVERAGE])
        gradient = old.unscaled(lesson.notes.gradients[lesson.best])
        is_near = self.passes > 0  # the start is too far off to be of use
        if lesson.exact and is_near and np.isfinite([gradient, parent]).all():
            model.anchor = model.coordinates.unscaled(parent).astype(np.float32)
            model.drift = model.coordinates.rotated(gradient * model.coordinates.scale) / lesson.rows
            if found and not (self.loss.corner or self.penalty.l1):
                model.gap = self.standard.newton_gap(found.seen, gradient, parent)
        model.step, lanes = model._guess(), children.copy()
        lanes[:, MOVING] = lanes[:, AVERAGE] = model.coordinates.of_coefficients(coefs)
        return model, lanes

    def decayed(self, step: float, passes: int) -> float:
        return step  # `taught` lowers it

    def _guess(self) -> float:
        """The next pass's step. After whitening, the best is a few Newton steps a pass on any data."""
        newton = self.dimensions / (self.loss.curvature * self.rows) * (self.workers / 2) ** 0.25
        if self.anchor is not None:
            return newton * _ANCHORED_REACH / self.passes
        return max(newton * _FIRST_REACH, self.first_step(self.dimensions, self.rows)) / (1 + 2 * self.passes)

    def smoothing(self, passes: int) -> float:
        """Many rows can lie right on the hinge's corner, and would stall the steps unless it was rounded."""
        first = _FIRST_SMOOTHING * self.rows**-0.15  # wide enough to hold some rows
        return first * 0.5**passes if self.loss.corner else 0.0

    def _curvature(self, notes: Any, rows: float) -> curvature.Hessians:
        to_standard = self.coordinates.unscaled(self.standard.scale)
        return curvature.hessians(notes, rows, to_standard, self.variances * self.standard.scale**2)

    def _move_to(self, coordinates: Coordinates) -> None:
        self.dimensions = max(float(coordinates.curvatures.sum()), 1e-12)
        self.coordinates = coordinates.stretched(np.sqrt(self.loss.curvature * self.rows / self.dimensions))

    def _coefficients(self, weights: np.ndarray) -> np.ndarray:
        """The objective's weights, as coefficients on the centred and padded rows."""
        coefs = np.pad(weights, (0, self.length - len(weights)))
        coefs[self.features.width] -= self.label_shift
        return coefs

    def pack(self, weights: np.ndarray) -> np.ndarray:
        lanes = np.zeros((1, dense_kernels.PARTS, self.length), np.float32)
        lanes[0, [MOVING, AVERAGE]] = self.coordinates.of_coefficients(self._coefficients(weights))
        return lanes

    def unpack(self, lanes: np.ndarray, candidate: int) -> np.ndarray:
        coefs = self.coordinates.coefficients(lanes[candidate, AVERAGE])
        coefs[self.features.width] += self.label_shift
        return coefs[: self.objective.size]

    def lane_bytes(self, parameters: int, count: int) -> int:
        return 4 * dense_kernels.PARTS * self.length * count

    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array([self.penalty.value(self.unpack(lanes, k)) for k in range(count)])

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        return sum((self._losses(lanes, active, group) for group in self.shuffled(chunk)), 0.0 * active)

    def update_and_score(
        self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves, frozen: Sequence[Frozen]
    ) -> tuple[None, list[np.ndarray]]:
        moving, rows_before = np.flatnonzero(moves.steps), moves.rows_before
        longest_batch = int(min(moves.batch_sizes.max(), len(chunk)))
        train, coordinates = dense_kernels.trainer(self.loss), self.coordinates
        paces = moving, moves.steps[moving], moves.batch_sizes[moving]
        pulls = coordinates.pulls(self.drift, moves.penalty_scale / self.rows)
        smoothing = self.smoothing(self.passes)
        shape = np.float32(smoothing), np.float32(self.loss.curvature if self.target.classes is None else 0)
        scores = [np.zeros(len(active)) for _, active in frozen]
        for group in self.shuffled(chunk, longest_batch):
            for number, (held, active) in enumerate(frozen):
                scores[number] += self._losses(held, active, group, None if number else moves.notes)
            rows, labels, row_weights = group
            at_anchor = 0 * labels if self.anchor is None else self._terms(self.anchor, group, smoothing)[1]
            rotated = coordinates.rotated(rows)
            train(
                rotated, labels, row_weights, at_anchor, lanes, paces, pulls, shape, rows_before, moves.lock
            )
            if self.is_narrow and rows_before < curvature.SURVEYED_ROWS and len(moving):
                losses = np.nan_to_num(self._losses(lanes, moves.steps > 0, group)[moving], nan=np.inf)
                best = coordinates.unrotated(lanes[moving[losses.argmin()], AVERAGE])
                width, expected = max(2 * smoothing, _NARROWEST_BEND), 2 * curvature.SURVEYED_ROWS
                self.survey(moves.notes, group, rotated, best, width, expected)
            rows_before += len(rows)
        return None, scores

    def survey(
        self, notes: Any, group: Group, rotated: np.ndarray, weights: np.ndarray, width: float, expected: int
    ) -> None:
        """Notes the loss's curvature at `weights`, with a corner rounded over `width`."""
        bends = np.fmax(self._terms(weights, group, width)[2], self.loss.curvature * _LEAST_BEND)
        reach = np.einsum("ij,ij->i", rotated, rotated)
        curvature.add(notes, group[0], group[2], bends, reach, min(expected, self.rows))

    def shuffled(self, chunk: glade.Chunk, least_rows: int = 1) -> Iterator[Group]:
        scatter = dense_kernels.scatter_sparse if self.features.is_sparse else dense_kernels.scatter_dense
        centre, scale = glade.read_only(self.centre), glade.read_only(self.coordinates.scale)
        for group in in_groups(chunk, -(-len(chunk) // max(_GROUP_BYTES // (4 * self.length), least_rows))):
            places = np.random.default_rng(group.seed).permutation(len(group))
            rows = np.empty((len(group), self.length), np.float32)
            for matrix, ranges, offset in self.features.rows(group):
                scatter(matrix, ranges, places[offset:], centre, scale, rows)
            labels, row_weights = np.empty((2, len(group)), np.float32)
            labels[places], row_weights[places] = self.labels(group)
            yield rows, labels, row_weights

    def _terms(self, weights: np.ndarray, group: Group, smoothing: float) -> np.ndarray:
        """Each row's true loss, and the first two derivatives of the smoothed one, for one model or many."""
        rows, labels, _ = group
        with np.errstate(all="ignore"):  # a candidate may have diverged
            scores = np.atleast_2d(weights @ rows.T)
        terms = dense_kernels.evaluator(self.loss)(scores, labels, np.float32(smoothing))
        return terms.reshape(3, *weights.shape[:-1], len(rows))

    def _losses(self, lanes: np.ndarray, active: np.ndarray, group: Group, notes: Any = None) -> np.ndarray:
        """With `notes`, it also adds the gradients that the next pass would need of an anchor."""
        (rows, _, row_weights), losses = group, np.zeros(len(active))
        weights = self.coordinates.unrotated(lanes[active.nonzero()[0], AVERAGE])
        values, slopes, _ = self._terms(weights, group, self.smoothing(self.passes + 1))
        with np.errstate(all="ignore"):
            losses[active] = (values * row_weights).sum(axis=1)
            if notes is not None and self.passes:
                notes.gradients[active] += (slopes * row_weights) @ rows
        return losses


class _FirstSurvey(glade.GLA):
    """The curvature at `coefs`, before there is a training pass to note it in."""

    def __init__(self, model: DenseModel, coefs: np.ndarray) -> None:
        self.model, self.weights = model, model.coordinates.of_coefficients(coefs)

    def inputs(self) -> dict[str, Any]:
        return self.model.inputs()

    def init(self) -> dict[str, Any]:
        return curvature.fields(self.model.length)

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        for group in self.model.shuffled(chunk):
            self.model.survey(state, group, group[0], self.weights, 1.0, _FIRST_SAMPLE_ROWS)
