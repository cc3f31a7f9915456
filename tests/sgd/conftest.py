import numpy as np
import pytest
import scipy.sparse

import glade


@pytest.fixture(scope="session")
def engine():
    with glade.Engine(workers=2) as running:
        yield running


def labelled(features, margins, rng):
    return {"features": features, "label": np.sign(margins + rng.logistic(size=len(margins)))}


@pytest.fixture(scope="session")
def make_dense():
    def make(rows, width=6):
        """Correlated features in very different units."""
        rng = np.random.default_rng(0)
        hidden = rng.normal(size=(rows, width))
        features = (hidden + 3 * hidden[:, :1] + 2) * np.geomspace(0.1, 1000, width)
        return labelled(features, hidden @ rng.normal(size=width), rng)

    return make


@pytest.fixture(scope="session")
def sparse():
    """Too wide to be made dense, with empty rows and features that no row holds."""
    rng = np.random.default_rng(0)
    held = rng.random((1500, 400)) < 2 / np.arange(3, 403)
    held[::50] = held[:, 7] = False
    features = scipy.sparse.csr_matrix(held * rng.uniform(0.5, 1.5, held.shape))
    return labelled(features, features @ rng.normal(size=400), rng)


@pytest.fixture(scope="session")
def objective():
    """The logistic objective of a model, in NumPy."""

    def of(data, coef, intercept, l1=0.0, l2=1.0):
        margins = data["label"] * (data["features"] @ np.ravel(coef) + intercept)
        return np.logaddexp(0, -margins).sum() + l1 * np.abs(coef).sum() + l2 / 2 * np.square(coef).sum()

    return of


@pytest.fixture(scope="session")
def optimum(objective):
    def of(data, l2=1.0):
        from sklearn.linear_model import LogisticRegression

        peer = LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-8)
        peer.fit(data["features"], data["label"])
        return objective(data, peer.coef_, peer.intercept_, l2=l2)

    return of
