"""The CRF's arithmetic, against enumeration of every path in float64."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import logsumexp

import glade
import glas
from glas.models.spin_lock import new_lock


@dataclass(kw_only=True)
class Surveyed(glas.CRF):
    def iterate(self, run):
        return (yield from self.surveyed(run))


class Problem:
    def __init__(self, names, lengths, scale=1.0):
        rng = np.random.default_rng(0)
        self.tokens = [
            [{f"f{k}": float(np.float32(rng.normal())) for k in rng.choice(5, 2)} for _ in range(length)]
            for length in lengths
        ]
        openers = [name for name in names if not name.startswith("I-")]
        self.labels = [list(map(str, rng.choice(openers, length))) for length in lengths]
        # A last sentence, which is not enumerated, makes every label known.
        whole = glas.feature_table([*self.tokens, [{"f0": 1}] * len(names)], [*self.labels, names])
        self.objective = glade.run(Surveyed(), whole, workers=1).value
        self.chain, self.count = self.objective.chain, len(names)
        self.chunk = glade.Chunk(whole, np.array([[0, len(lengths)]]))
        self.weights = np.zeros(self.chain.shape)
        self.weights[:, : self.count] = np.float32(scale * rng.normal(size=(len(self.weights), self.count)))
        self.rows = {
            self.chain.attributes.name(key): self.count + 2 + k for k, key in enumerate(self.chain.keys)
        }

    def paths(self, weights, sentence):
        """Every labelling of a sentence, and its score."""
        n = self.count
        paths = np.array(list(itertools.product(range(n), repeat=len(sentence))))
        states = np.array(
            [sum(v * weights[self.rows[name]] for name, v in token.items()) for token in sentence]
        )
        scores = states[np.arange(len(sentence)), paths].sum(axis=1) + weights[
            paths[:, :-1], paths[:, 1:]
        ].sum(axis=1)
        scores += weights[n, paths[:, 0]] + weights[n + 1, paths[:, -1]]
        framed = np.pad(paths, [(0, 0), (1, 1)], constant_values=n)
        return paths, np.where(self.chain.allowed[framed[:, :-1], framed[:, 1:]].all(axis=1), scores, -np.inf)

    def loss(self, weights):
        total = 0.0
        for sentence, labels in zip(self.tokens, self.labels, strict=True):
            if sentence:
                paths, scores = self.paths(weights, sentence)
                gold = (paths == [self.chain.labels.index(label) for label in labels]).all(axis=1)
                total += logsumexp(scores) - scores[gold].item()
        return total


BIO = ["B-X", "I-X", "O", "B-Y", "I-Y"]
PROBLEMS = [(BIO, [1, 4, 0, 5, 2]), ([f"tag{k}" for k in range(35)], [1, 3, 2])]


@pytest.mark.parametrize(("names", "lengths"), PROBLEMS)
def test_partition_function_best_path_and_marginals_match_brute_force(names, lengths):
    problem = Problem(names, lengths, scale=2.0)
    loss = problem.objective.loss_and_gradient(problem.chunk, problem.weights.ravel(), None)
    assert loss == pytest.approx(problem.loss(problem.weights), rel=1e-5)

    sentences = problem.chain.sentences(problem.chunk.table, problem.chunk.ranges)
    weights = problem.weights.astype(np.float32)
    best = problem.chain.best_labels(weights, sentences)
    probabilities = problem.chain.probabilities(weights, sentences, best)
    for sentence, start in zip(problem.tokens, sentences.offsets, strict=False):
        if sentence:
            paths, scores = problem.paths(problem.weights, sentence)
            winner, tokens = paths[scores.argmax()], slice(start, start + len(sentence))
            assert best[tokens].tolist() == winner.tolist()
            marginals = np.exp(scores - logsumexp(scores)) @ (paths == winner)
            assert probabilities[tokens] == pytest.approx(marginals, abs=1e-5)


def test_gradient_matches_finite_differences():
    problem = Problem(BIO, [1, 4, 0, 3])
    gradient, expected = np.zeros((2, *problem.chain.shape))
    problem.objective.loss_and_gradient(problem.chunk, problem.weights.ravel(), gradient.ravel())
    for place in np.ndindex(len(expected), problem.count):
        nudge = np.zeros_like(expected)
        nudge[place] = 1e-5
        expected[place] = (
            problem.loss(problem.weights + nudge) - problem.loss(problem.weights - nudge)
        ) / 2e-5
    assert np.abs(expected).max() > 0.5
    assert gradient == pytest.approx(expected, abs=1e-5)


def test_a_batch_of_sgd_moves_against_the_gradient():
    problem = Problem(BIO, [3, 4, 2])
    objective, gradient = problem.objective, np.zeros(problem.chain.shape)
    objective.loss_and_gradient(problem.chunk, problem.weights.ravel(), gradient.ravel())
    objective.pace[:, 1] = 0
    moved = problem.weights.astype(np.float32)
    (piece,) = objective.pieces(problem.chunk, shuffle=True)
    objective.move(piece, moved.ravel(), 0.1, 3, new_lock())
    assert moved == pytest.approx(problem.weights - 0.1 * objective.pace[:, :1] * gradient, abs=1e-5)


def test_huge_weights_and_long_sentences_stay_finite():
    problem = Problem(BIO, [20_000], scale=300.0)
    gradient = np.zeros(problem.objective.size)
    assert 0 < problem.objective.loss_and_gradient(problem.chunk, problem.weights.ravel(), gradient) < np.inf
    assert np.isfinite(gradient).all()
