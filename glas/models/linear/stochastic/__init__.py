"""SGD for linear models with one score a row.

Both forms scale the features so that a row's mean squared length is one. A step of a given size therefore
means the same on any data, whatever its units.
"""

from typing import Any

from glas.models.stochastic import StochasticModel

from .dense import WIDEST_WHITENED, DenseModel
from .sparse import SparseModel


def linear_stochastic(objective: Any) -> StochasticModel:
    """Narrow sparse rows are made dense, since whitening them gains more than their zeros would save."""
    features = objective.features
    is_wide_and_sparse = features.is_sparse and features.width > WIDEST_WHITENED
    return SparseModel(objective) if is_wide_and_sparse else DenseModel(objective)
