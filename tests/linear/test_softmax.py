import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp, softmax

import glade
from glas.features import Features, Target
from glas.models.linear.softmax import SoftmaxObjective
from glas.models.objective import Point


class Hessian(glade.GLA):
    def __init__(self, objective, point, rows):
        self.iterate = lambda run: objective.hessian(point, rows)


@pytest.mark.parametrize(
    ("classes", "width", "layout", "dtype", "accuracy"),
    [
        (3, 1, np.asarray, np.float64, 1e-12),
        (8, 7, np.asarray, np.float64, 1e-12),
        (9, 8, np.asfortranarray, np.float32, 1e-5),
        (20, 21, np.asfortranarray, np.float32, 1e-5),
        (11, 13, sparse.csr_array, np.float64, 1e-12),
    ],
)
@pytest.mark.parametrize("size", [0.3, 300.0])
def test_loss_gradient_and_hessian_match_numpy(classes, width, layout, dtype, accuracy, size):
    random = np.random.default_rng(width)
    x = random.normal(1, 1, (333, width)) * (random.random((333, width)) < 0.6)
    y, row_weights = np.arange(333) % classes, random.uniform(size=333)
    table = glade.as_table({"x": layout(x), "y": y, "w": row_weights})
    features, target = Features.fit(table, ["x"], dtype=dtype), Target.fit(table, "y", weight="w")
    objective = SoftmaxObjective(features, target, 0, 1, True, dtype)
    weights = random.normal(0, size, objective.size)
    chunk = glade.Chunk(table, np.array([[100, 333], [0, 100]]))

    rows = np.column_stack([x - x.mean(axis=0), np.ones(333)])
    scores = rows @ weights.reshape(-1, classes)
    chances = softmax(scores, axis=1)
    gradient = np.zeros(objective.size)
    loss = objective.loss_and_gradient(chunk, weights, gradient)
    assert loss == pytest.approx(
        row_weights @ (logsumexp(scores, axis=1) - scores[range(333), y]), rel=accuracy
    )
    expected = rows.T @ ((chances - np.eye(classes)[y]) * row_weights[:, None])
    np.testing.assert_allclose(gradient, expected.ravel(), atol=accuracy * 100 * max(size / 10, 1))

    point = Point.unscored(weights, 333)
    hessian = glade.run(Hessian(objective, point, 10**9), table).value
    expected = sum(
        w * np.kron(np.outer(row, row), np.diag(p) - np.outer(p, p))
        for w, row, p in zip(row_weights, rows, chances, strict=True)
    )
    expected[-classes:, -classes:] += expected.diagonal()[-classes:].min() / classes
    np.testing.assert_allclose(hessian, expected, atol=max(accuracy * 100 * max(size / 10, 1), 1e-4))
