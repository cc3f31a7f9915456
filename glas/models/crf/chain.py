"""The shape of a linear-chain CRF, and the calls into its kernels."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

import glade
from glas.models.crf.attributes import Attributes, Sentences
from glas.models.crf.kernels import FAR_BELOW, Workspace, kernels
from glas.models.crf.label_vectors import padded_width
from glas.models.key_index import KeyIndex
from glas.models.spin_lock import new_lock
from glas.models.stochastic import short_runs

PIECE_TOKENS = 8192  # few enough that a piece's keys stay in cache
_RUN_SENTENCES = 32


class Chain:
    """All of a CRF but its weights. `allowed` is [from, to], where the last label is the sentence's edge."""

    def __init__(self, attributes: Attributes, keys: np.ndarray, labels: Sequence[str], allowed: np.ndarray):
        self.attributes, self.keys, self.labels, self.allowed = attributes, keys, list(labels), allowed
        self.index = KeyIndex(keys)
        self.transition_rows = len(labels) + 2
        self.shape = (self.transition_rows + len(keys), padded_width(len(labels)))
        self.mask = np.zeros((self.transition_rows, self.shape[1]), np.float32)
        self.mask[:, : len(labels)] = np.vstack([allowed[:, :-1], allowed[:-1, -1]])

    def bound_to(self, table: glade.Table) -> "Chain":
        """The same chain, reading another table."""
        bound = copy.copy(self)
        bound.attributes = self.attributes.bound_to(table)
        return bound

    def sentences(self, table: glade.Table, ranges: np.ndarray) -> Sentences:
        """The rows' known attributes, as rows of the weights."""
        offsets, starts, keys, values = self.attributes.read(table, ranges)
        rows = self.index.find(keys)
        known = _keep_known(starts, rows, values, self.transition_rows)
        return Sentences(np.array(offsets, np.int64), starts, rows[:known], values[:known])

    def sweep(
        self,
        weights: np.ndarray,
        sentences: Sentences,
        labels: np.ndarray,
        order: np.ndarray | None = None,
        target: np.ndarray | None = None,
        pace: np.ndarray | None = None,
        step: float = 0.0,
        batch: int = 16,
        lock: np.ndarray | None = None,
        residuals: np.ndarray | None = None,
    ) -> float:
        """The sentences' negative log-likelihood. The kernel of this name describes the rest."""
        width = self.shape[1]
        order = np.arange(len(sentences.offsets) - 1) if order is None else order
        lengths = sentences.offsets[order + 1] - sentences.offsets[order]
        if residuals is None:
            residuals = np.empty((lengths.sum() if step else 0, width), np.float32)
        return kernels(width).sweep(
            glade.read_only(weights.reshape(self.shape)),
            glade.read_only(self.mask),
            sentences,
            labels,
            order,
            self._workspace(lengths.max(initial=0)),
            residuals,
            np.empty((0, width), np.float32) if target is None else target.reshape(self.shape),
            glade.read_only(np.empty((0, 2), np.float32) if pace is None else pace),
            np.float32(step),
            batch,
            new_lock(needed=False) if lock is None else lock,
        )

    def best_labels(self, weights: np.ndarray, sentences: Sentences) -> np.ndarray:
        transitions = np.where(self.mask, weights[: self.transition_rows], FAR_BELOW)
        labels = np.empty(sentences.offsets[-1], np.int32)
        best = np.empty((np.diff(sentences.offsets).max(initial=0), self.shape[1]), np.float32)
        kernels(self.shape[1]).viterbi(glade.read_only(weights), transitions, sentences, best, labels)
        return labels

    def probabilities(self, weights: np.ndarray, sentences: Sentences, labels: np.ndarray) -> np.ndarray:
        """The marginal probability of each token's label."""
        residuals = np.empty((len(labels), self.shape[1]), np.float32)
        self.sweep(weights, sentences, labels, residuals=residuals)
        return np.clip(residuals[np.arange(len(labels)), labels] + 1, 0, 1)

    def _workspace(self, longest: int) -> Workspace:
        width = self.shape[1]
        moves, reverse, slopes = np.zeros((3, *self.mask.shape), np.float32)
        alpha, emitted = np.empty((2, longest, width), np.float32)
        padding = np.where(np.arange(width) < len(self.labels), np.float32(0), FAR_BELOW)
        norms, spare = np.empty(longest + 1, np.float32), np.empty((1, width), np.float32)
        return Workspace(moves, reverse, slopes, alpha, emitted, norms, spare, padding)


def split_ranges(column: Any, ranges: np.ndarray) -> list[np.ndarray]:
    """The rows in `ranges`, in order, as pieces of about PIECE_TOKENS items of a sequence column."""
    runs = short_runs(ranges, _RUN_SENTENCES)
    before = np.cumsum(column.offsets[runs[:, 1]] - column.offsets[runs[:, 0]]) // PIECE_TOKENS
    return np.split(runs, np.flatnonzero(np.diff(before)) + 1) if len(runs) else []


@glade.jit(_nrt=False)
def _keep_known(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, first_row: int) -> np.int64:
    """Closes the gaps that unknown attributes leave, so that the kernels need no branch for them."""
    kept, start = np.uint64(0), np.uint64(0)
    for token in range(len(starts) - 1):
        stop = np.uint64(starts[token + 1])
        for entry in range(start, stop):
            row = rows[entry]
            rows[kept], values[kept] = row + first_row, values[entry]
            kept += np.uint64(row >= 0)
        start, starts[token + 1] = stop, kept
    return np.int64(kept)
