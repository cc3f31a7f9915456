"""The factorization's arithmetic, against NumPy in float64."""

import numpy as np
import pytest

import glade
from glas.models.factorization import grid
from glas.models.factorization.holdout import Collect, Holdout
from glas.models.factorization.kernels import joined, offset, parts
from glas.models.factorization.objective import RatingObjective
from glas.models.factorization.reading import RatingReader
from glas.models.factorization.survey import Columns, Survey
from glas.models.key_index import ABSENT, KeyCounts, KeyIndex
from glas.models.spin_lock import new_lock

USERS, ITEMS, RANK, L2 = 4, 5, 3, 0.7


def reader_of(table):
    return RatingReader(glade.run(Survey(Columns("user", "item", "rating"), 0.0), table).value)


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    data = {
        "user": np.arange(60) % USERS,
        "item": rng.integers(ITEMS, size=60),
        "rating": rng.normal(7, 3, 60),
    }
    table = glade.as_table(data)
    objective = RatingObjective(reader_of(table), RANK, L2)
    weights = objective.start(0, spread=0.5)
    weights[-USERS - ITEMS :] = rng.normal(size=USERS + ITEMS)
    return data, objective, weights, glade.Chunk(table, np.array([[0, 25], [25, 60]]))


def documented_objective(data, weights):
    users, items, ratings = data["user"], USERS + data["item"], data["rating"]
    factors, biases = parts(weights, 8)
    factors, biases = factors * ratings.std() ** 0.5, biases * ratings.std()
    errors = (
        ratings
        - ratings.mean()
        - biases[users]
        - biases[items]
        - (factors[users] * factors[items]).sum(axis=1)
    )
    lengths = np.sqrt(np.bincount(np.r_[users, items])) @ (factors**2).sum(axis=1)
    return errors @ errors / 2 + L2 / 2 * (lengths + 4 / ratings.std() * biases @ biases)


def test_gradient_matches_finite_differences(problem):
    data, objective, weights, chunk = problem
    gradient = np.zeros(objective.size)
    loss = objective.loss_and_gradient(chunk, weights, gradient)
    objective.penalty.add_gradient(weights, gradient)
    assert loss + objective.penalty.value(weights) == pytest.approx(
        documented_objective(data, weights), rel=1e-6
    )
    assert objective.penalty_of(weights.astype(np.float32)) == pytest.approx(objective.penalty.value(weights))
    differences = [
        documented_objective(data, weights + nudge) - documented_objective(data, weights - nudge)
        for nudge in 1e-5 * np.eye(len(weights))
    ]
    assert gradient == pytest.approx(np.array(differences) / 2e-5, abs=1e-3)


def test_sgd_equals_a_plain_loop(problem):
    data, objective, weights, chunk = problem
    (piece,) = objective.pieces(chunk, shuffle=True)
    moved = weights.astype(np.float32)
    objective.move(piece, moved, 0.02, 1, new_lock())

    factors, biases = parts(weights, 8)
    counts, l2 = np.bincount(np.r_[piece.users, piece.items]), L2 / data["rating"].std()
    for user, item, rating in zip(*piece, strict=True):
        pair = [user, item]
        error = rating - biases[pair].sum() - factors[user] @ factors[item]
        rates = 0.02 * (np.maximum(counts[pair], 50) / 100) ** -0.35
        pulled = factors[pair] + rates[:, None] * error * factors[pair[::-1]]
        factors[pair] = pulled / (1 + rates * l2 / np.sqrt(counts[pair]))[:, None]
        biases[pair] = (biases[pair] + 0.3 * rates * error) / (1 + 0.3 * rates * 4 * l2 / counts[pair])
    assert moved == pytest.approx(weights, abs=1e-5)


def test_training_never_sees_a_held_out_rating():
    users, items = np.divmod(np.arange(5000), 50)
    table = glade.as_table({"user": users, "item": items, "rating": np.arange(5000.0)})
    holdout = Holdout(reader_of(table), seed=3)
    held_out = joined(glade.run(Collect(holdout, others=False), table, workers=2).value["held"]).values
    chunk = glade.Chunk(table, np.array([[0, 5000]]), pass_seed=9)
    others = np.concatenate([rest.values for _, rest in holdout.sides(chunk, shuffle=True)])
    assert 430 < len(held_out) < 570
    assert len(held_out) + len(others) == len(np.union1d(held_out, others)) == 5000


@pytest.mark.parametrize("threads", [2, 3])
def test_a_grid_holds_each_rating_once_and_keeps_threads_apart(monkeypatch, threads):
    monkeypatch.setattr(grid, "_LEAST_CELL", 1)
    monkeypatch.setattr(grid, "_STRIP_USERS", 16)
    users, items = np.divmod(np.arange(30_000), 100)
    table = glade.as_table({"user": users, "item": items, "rating": np.arange(30_000.0)})
    holdout = Holdout(reader_of(table), seed=3)
    pieces = glade.run(Collect(holdout, others=True), table, workers=2).value
    cut = grid.Grid(holdout.reader.census, pieces["held"], pieces["others"], threads)
    stages = [list(map(joined, stage)) for stage in cut.everything]
    for shares in stages:
        nodes = np.concatenate([np.union1d(share.users, share.items) for share in shares])
        assert len(shares) == threads
        assert len(nodes) == len(set(nodes))
    whole = joined([share for shares in stages for share in shares])
    order = np.argsort(whole.values)
    assert np.array_equal([whole.users[order], whole.items[order]], [users, 300 + items])


@pytest.mark.parametrize("kind", [np.int32, np.uint32])
def test_offsets_pass_32_bits(kind):
    assert offset(kind(2_200_000), 1000) == 2_200_000_000


def test_keys_are_counted_and_found_as_numpy_does():
    keys = np.random.default_rng(0).integers(-300, 300, 5000) * np.int64(2**53 + 1) - 1
    counts, other = KeyCounts(), KeyCounts()
    for number, part in enumerate(np.split(keys, [1, 10, 100, 3000])):
        (counts, other)[number % 2].add(part)
    counts.merge(other)
    distinct, expected = np.unique(keys, return_counts=True)
    assert np.array_equal(counts.sorted(), (distinct, expected))
    assert np.array_equal(KeyIndex(distinct).find(keys), np.searchsorted(distinct, keys))
    assert (KeyIndex(distinct).find(keys + 1) == ABSENT).all()
