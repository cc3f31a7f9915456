"""The compiled updates against plain NumPy loops."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import glade
import glas
from glas.descent.sgd.training import Training
from glas.models.linear.stochastic.dense_kernels import DAMPING, SETTLE_ROWS
from glas.models.spin_lock import acquire, new_lock, release
from glas.models.stochastic import Moves, in_groups, short_runs


@pytest.fixture
def first_chunk(monkeypatch):
    """Trains for one pass on one worker, and gives the result with the model and chunk that were used."""
    seen = []
    accumulate = Training.accumulate

    def spy(self, state, chunk):
        seen.append((self.model, chunk))
        accumulate(self, state, chunk)

    monkeypatch.setattr(Training, "accumulate", spy)

    def train(data, **options):
        trained = glade.run(glas.Logistic(method="sgd", max_iterations=1, **options), data, workers=1).value
        return trained, *seen[0]

    return train


def slope(score, label):
    return -label / (1 + np.exp(label * score))


def log_odds(data):
    return np.log((data["label"] > 0).sum() / (data["label"] < 0).sum())


def sparse_loop(data, order, step, batch_size, l1, l2):
    x, y = data["features"].toarray(), data["label"]
    squares = np.append((x**2).mean(axis=0), 1)
    rates = 1 / (len(y) * squares / 4 + np.append(np.full(x.shape[1], l2), 0))
    rates *= step / batch_size / (rates @ squares)
    shares = rates[:-1] / np.maximum((x != 0).sum(axis=0), 1)
    w, b = np.zeros(x.shape[1]), log_odds(data)
    for first in range(0, len(order), batch_size):
        batch = order[first : first + batch_size]
        for row, g in zip(x[batch], slope(x[batch] @ w + b, y[batch]), strict=True):
            w = w * (1 - l2 * shares * (row != 0)) - rates[:-1] * g * row
            w = np.sign(w) * np.maximum(np.abs(w) - l1 * shares * (row != 0), 0)
            b -= rates[-1] * g
    return w, b


@pytest.mark.parametrize("batch_size", [1, 7])
def test_one_sparse_candidate_equals_a_numpy_loop(sparse, first_chunk, batch_size):
    trained, _, chunk = first_chunk(sparse, step=0.3, batch_size=batch_size)
    order = chunk.positions[np.random.default_rng(chunk.seed).permutation(len(chunk))]
    w, b = sparse_loop(sparse, order, 0.3, batch_size, l1=0, l2=1)
    assert sorted(order) == list(range(1500))
    np.testing.assert_allclose(trained.coef, w, atol=2e-5)
    assert trained.intercept == pytest.approx(b, abs=2e-5)


def test_each_lane_follows_its_own_step_and_batch_size(sparse, first_chunk, objective):
    _, model, chunk = first_chunk(sparse, l1=0.5, l2=1.0, candidates=2)
    order = chunk.positions[np.random.default_rng(chunk.seed).permutation(len(chunk))]
    steps, sizes = np.geomspace(0.02, 1, 6), np.array([1, 4, 1, 9, 4, 2000])
    steps[2] = 0
    lanes = model.select(model.pack(model.objective.start(0)), [0] * 6)
    model.update(lanes, chunk, Moves((steps / sizes).astype(np.float32), sizes, new_lock(False), 0))
    objectives = model.score(lanes, chunk, np.ones(6, bool)) + model.penalties(lanes, 6)
    for lane in range(6):
        w, b = sparse_loop(sparse, order, steps[lane], sizes[lane], l1=0.5, l2=1)
        found = model.objective.coefficients(model.unpack(lanes, lane))
        np.testing.assert_allclose(np.append(*found), np.append(w, b), atol=2e-5)
        assert objectives[lane] == pytest.approx(objective(sparse, w, b, l1=0.5), rel=1e-5)


@pytest.mark.parametrize(("width", "batch_size"), [(3, 1), (8, 1), (21, 4)])
def test_one_dense_candidate_equals_a_numpy_loop(make_dense, first_chunk, width, batch_size):
    data = make_dense(30 * SETTLE_ROWS, width)
    trained, model, chunk = first_chunk(data, step=0.2, batch_size=batch_size)
    order = chunk.positions[np.argsort(np.random.default_rng(chunk.seed).permutation(len(chunk)))]
    x, y, rate = data["features"][order], data["label"][order], 0.2 / batch_size
    basis = model.coordinates.coefficients(np.eye(model.length)).T[: width + 1, : width + 1]
    z = np.column_stack((x - x.mean(axis=0), np.ones(len(x)))) @ basis
    decay = (basis[:-1] ** 2).sum(axis=0) / len(x)
    assert (z**2).sum(axis=1).mean() == pytest.approx(1, rel=0.05)

    w = np.linalg.solve(basis, np.append(np.zeros(width), log_odds(data)))
    average = np.zeros_like(w)
    for seen in range(batch_size, len(x) + 1, batch_size):
        rows = z[seen - batch_size : seen]
        g = slope(rows @ w, y[seen - batch_size : seen])
        w -= rate * (g / (1 + DAMPING * rate * (rows**2).sum(axis=1) * np.minimum(np.abs(g), 0.25))) @ rows
        if seen % SETTLE_ROWS == 0:
            w /= 1 + rate * SETTLE_ROWS * decay
            average += w * (seen**3 - (seen - SETTLE_ROWS) ** 3) / len(x) ** 3
    np.testing.assert_allclose(x @ trained.coef + trained.intercept, z @ average, atol=2e-4)


def test_the_lock_lets_one_thread_in_at_a_time():
    @glade.jit
    def count(counter, lock, times):
        for i in range(times):
            acquire(lock)
            counter[i % 2] += 1
            release(lock)

    counter, lock = np.zeros(2, np.int64), new_lock()
    count(counter, lock, 0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: count(counter, lock, 1_000_000), range(3)))
    assert counter.sum() == 3_000_000 and not lock.any()


@pytest.mark.parametrize("size", [1, 3, 50])
def test_cutting_a_chunk_keeps_its_rows(size):
    chunk = glade.Chunk(glade.as_table({"x": np.zeros(40)}), np.array([[30, 40], [2, 3], [5, 12]]))
    runs = short_runs(chunk.ranges, size)
    assert np.diff(runs).max() <= size
    assert np.array_equal(glade.Chunk(chunk.table, runs).positions, chunk.positions)
    assert np.array_equal(np.concatenate([g.positions for g in in_groups(chunk, size)]), chunk.positions)


def test_a_large_shuffled_table_is_read_in_place_in_its_blocks_order(
    sparse, first_chunk, tmp_path, monkeypatch
):
    monkeypatch.setattr("glas.models.linear.stochastic.sparse._MIXED_BY_BLOCKS", 0)
    table = glade.import_table(sparse, tmp_path / "table")
    trained, _, chunk = first_chunk(table, step=0.3)
    stored = {"features": table["features"].to_scipy(), "label": table["label"].values}
    w, _ = sparse_loop(stored, chunk.positions, 0.3, 1, l1=0, l2=1)
    assert not np.array_equal(chunk.positions, np.arange(1500))
    np.testing.assert_allclose(trained.coef, w, atol=2e-5)


def test_neighbouring_rows_of_an_unshuffled_table_are_parted(make_dense, first_chunk):
    _, _, chunk = first_chunk(make_dense(5000), step=0.1)
    assert np.mean(np.diff(chunk.positions) == 1) < 0.01
