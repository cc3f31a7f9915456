"""Seeded generators of data sets, for trying and measuring GLADE.

`Classify(rows=10_000).in_memory()` gives a dict of arrays, `.write(path)` a table, `.batches()` a stream.
"""

from data_gen.classify import Classify
from data_gen.dataset import Dataset
from data_gen.ratings import Ratings
from data_gen.sequences import Sequences
from data_gen.sparse import Sparse
from data_gen.splice import Splice

DATASETS: dict[str, type[Dataset]] = {
    "classify50M": Classify,
    "sparse": Sparse,
    "splice": Splice,
    "ratings": Ratings,
    "sequences": Sequences,
}

__all__ = ["DATASETS", "Classify", "Dataset", "Ratings", "Sequences", "Sparse", "Splice"]
