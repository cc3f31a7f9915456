"""Matrix factorization against LIBMF, cmfrec and Surprise.

We search for the step and the penalty on the clock. The peers are given the best of a grid for each table.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.rating_peers import Predictor, Ratings, cmfrec, libmf, surprise

RANK = 32  # our default, which the peers get too
TEST_ROWS = 200_000
EPOCHS = (4, 6, 8, 10, 14, 20, 28, 40)  # LIBMF's runs vary, so the first that is accurate enough counts


def ours(training: Ratings, rank: int = RANK) -> Predictor:
    return predictor(glade.run(glas.Factorization(rank=rank), training).value)


def predictor(model: glade.Model) -> Predictor:
    return lambda test: model.predict(test)["prediction"].to_numpy()


def rmse(predictions: np.ndarray, test: Ratings) -> float:
    return float(np.sqrt(np.mean((np.clip(predictions, 0.5, 5) - test["rating"]) ** 2)))


def fresh(ratings: data_gen.Ratings, rows: int = TEST_ROWS) -> Ratings:
    """New ratings by the same users of the same items."""
    return ratings.batch(np.random.default_rng(1), rows)


def compare_training(
    bench: Bench,
    title: str,
    train: Callable[[], Predictor],
    peers: dict[str, Contender],
    test: Ratings,
    slack: float,
) -> None:
    """A peer is timed at the least effort that brings it within `slack` of our RMSE, as a share of that."""
    target = (1 + slack) * rmse(train()(test), test)
    bench.compare(
        title,
        {"glade": train, **peers},
        score=lambda predict: rmse(predict(test), test),
        accept=lambda error: error <= target,
        score_name="RMSE",
        target=2,
    )


@case
def factorization_generated(bench: Bench) -> None:
    """20M generated ratings, against LIBMF to the same RMSE on new ratings."""
    ratings = data_gen.Ratings(rows=bench.size(full=20_000_000, quick=100_000))
    training = ratings.in_memory()
    tuned = partial(libmf, training, rank=RANK, step=0.06, l2=0.01)
    peers = {"LIBMF": Contender(tuned, "libmf", efforts=(9, 10, 11, 13, 20), once=True)}
    title = f"generated, {ratings.rows:,} ratings, rank {RANK}"
    compare_training(bench, title, partial(ours, training), peers, fresh(ratings), slack=0.001)


@case
def factorization_movielens(bench: Bench) -> None:
    """ml-latest-small with every fifth rating held out: our defaults against a tuned Surprise."""
    rows = np.loadtxt(bench.public("ratings/ml-latest-small.ratings.csv.gz"), delimiter=",", skiprows=1)
    held_out = np.arange(len(rows)) % 5 == 4
    training, test = (
        {"user": part[:, 0].astype(int), "item": part[:, 1].astype(int), "rating": part[:, 2]}
        for part in (rows[~held_out], rows[held_out])
    )
    tuned = partial(surprise, training, bench.size(full=100, quick=10), rank=100, step=0.01, l2=0.1)
    finding = bench.compare(
        "ml-latest-small",
        {"glade": partial(ours, training), "Surprise SVD": Contender(tuned, "scikit-surprise", once=True)},
        score=lambda predict: rmse(predict(test), test),
        score_name="RMSE",
    )
    bench.record("RMSE with default settings", finding["entries"][0]["score"], at_most=0.850)


@case
def sweep_factorization(bench: Bench) -> None:
    """Training to within 1% of our RMSE, predicting and recommending, on smaller generated tables."""
    sparse = data_gen.Ratings(rows=500_000, users=20_000, items=7_000, rank=5)
    # The ratings, the rank to fit, LIBMF's step and penalty, and the slower peers to check as well.
    shapes = [
        (data_gen.Ratings(rows=5_000, rank=3), 5, 0.17, 0.01, []),
        (data_gen.Ratings(rows=100_000), RANK, 0.08, 0.01, ["cmfrec", "Surprise SVD"]),
        (data_gen.Ratings(rows=300_000, rank=5), 7, 0.17, 0.002, []),
        (sparse, 50, 0.08, 0.07, ["cmfrec"]),
        (data_gen.Ratings(rows=1_000_000), RANK, 0.08, 0.01, ["cmfrec"]),
    ]
    for ratings, rank, step, l2, slower in bench.size(full=shapes, quick=shapes[:1]):
        training = ratings.in_memory()
        als = partial(cmfrec, training, rank=rank, l2=0.1 if ratings is sparse else 0.025)
        svd = partial(surprise, training, rank=rank, step=0.01, l2=0.02)
        peers = {
            "LIBMF": Contender(
                partial(libmf, training, rank=rank, step=step, l2=l2), "libmf", efforts=EPOCHS, once=True
            ),
            "cmfrec": Contender(als, "cmfrec", efforts=(3, 5, 10), once=True),
            "Surprise SVD": Contender(svd, "scikit-surprise", efforts=(20, 30), once=True),
        }
        peers = {name: peers[name] for name in ["LIBMF", *slower]}
        users = len(np.unique(training["user"]))
        title = f"training, {ratings.rows:,} ratings by {users:,} users, rank {rank}"
        compare_training(
            bench, title, partial(ours, training, rank), peers, fresh(ratings, 20_000), slack=0.01
        )
    _compare_text_ids(bench, data_gen.Ratings(rows=bench.size(full=1_000_000, quick=20_000)))
    _compare_uses(bench, bench.size(full=sparse, quick=replace(sparse, rows=20_000, users=500, items=200)))


def _named(ratings: Ratings) -> Any:
    """A frame whose ids are text."""
    import pandas as pd

    frame = pd.DataFrame(ratings)
    return frame.assign(**{name: name + frame[name].astype(str) for name in ("user", "item")})


def _compare_text_ids(bench: Bench, ratings: data_gen.Ratings) -> None:
    training = _named(ratings.in_memory())

    def numbered_first(epochs: int) -> Predictor:
        (users, user_ids), (items, item_ids) = training["user"].factorize(), training["item"].factorize()
        numbered = {"user": users, "item": items, "rating": training["rating"].to_numpy()}
        predict = libmf(numbered, epochs, rank=13, step=0.12, l2=0.005).output
        return lambda test: predict(
            {"user": user_ids.get_indexer(test["user"]), "item": item_ids.get_indexer(test["item"])}
        )

    peers = {"pandas and LIBMF": Contender(numbered_first, "libmf", efforts=EPOCHS, once=True)}
    title = f"training, {ratings.rows:,} ratings with text ids, rank 13"
    compare_training(
        bench, title, partial(ours, training, 13), peers, _named(fresh(ratings, 20_000)), slack=0.01
    )


def _compare_uses(bench: Bench, ratings: data_gen.Ratings) -> None:
    """NumPy is given our factors, so its answers must be ours."""
    import pandas as pd
    from scipy.sparse import csr_array

    training, test = _named(ratings.in_memory()), _named(fresh(ratings, 4 * ratings.rows))
    model = glade.run(glas.Factorization(), training).value
    user_ids, item_ids = (pd.Index(ids.to_arrow().to_pandas()) for ids in (model.users, model.items))
    test = test[test["user"].isin(user_ids) & test["item"].isin(item_ids)]

    def predict_by_numpy() -> np.ndarray:
        users, items = user_ids.get_indexer(test["user"]), item_ids.get_indexer(test["item"])
        tastes = np.einsum("ij,ij->i", model.user_factors.take(users, 0), model.item_factors.take(items, 0))
        return model.mean + model.user_bias[users] + model.item_bias[items] + tastes

    expected = rmse(predict_by_numpy(), test)
    bench.compare(
        f"predicting {len(test):,} ratings with text ids",
        {"glade": partial(predictor(model), test), "pandas and NumPy": predict_by_numpy},
        score=lambda predictions: rmse(predictions, test),
        accept=lambda error: abs(error - expected) < 1e-5,
        score_name="RMSE",
    )

    def recommend_by_numpy() -> Any:
        pairs = user_ids.get_indexer(training["user"]), item_ids.get_indexer(training["item"])
        rated, best = csr_array((np.ones(len(training), bool), pairs)), []
        for first in range(0, len(user_ids), 256):
            scores = model.user_factors[first : first + 256] @ model.item_factors.T + model.item_bias
            scores[rated[first : first + 256].nonzero()] = -np.inf
            top = np.argpartition(scores, -10)[:, -10:]
            best.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1))
        return item_ids.take(np.concatenate(best).ravel())

    items = np.asarray(recommend_by_numpy())
    bench.compare(
        f"the best 10 unrated of {len(item_ids):,} items, for {len(user_ids):,} users",
        {"glade": lambda: model.recommend(exclude=training)["item"], "pandas and NumPy": recommend_by_numpy},
        score=lambda found: np.mean(np.asarray(found) == items),
        accept=lambda share: share > 0.999,
        score_name="agreement",
    )
