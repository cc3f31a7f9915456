"""Matrix factorization against Surprise, cmfrec and LIBMF."""

import contextlib
import io
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, Timed, case

RANK = 32  # our default, which the peers get too
EQUAL = 1.001  # times our RMSE

Ratings = dict[str, np.ndarray]
Predictor = Callable[[Ratings], np.ndarray]


def ours(training: Ratings) -> Predictor:
    model = glade.run(glas.Factorization(), training).value
    return lambda test: model.predict(test)["prediction"].to_numpy()


def libmf(training: Ratings, epochs: int) -> Timed:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from libmf import mf

    triples = np.column_stack(list(training.values())).astype(np.float32)
    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": 0.01, "lambda_q2": 0.01}
    solver = mf.MF(
        k=RANK, nr_threads=glade.usable_cores(), nr_iters=epochs, eta=0.06, quiet=True, **penalties
    )
    started = time.perf_counter()
    solver.fit(triples)
    seconds, model = time.perf_counter() - started, solver.model
    users, items = (
        np.ctypeslib.as_array(model.P, (model.m, RANK)),
        np.ctypeslib.as_array(model.Q, (model.n, RANK)),
    )
    return Timed(seconds, lambda test: (users[test["user"]] * items[test["item"]]).sum(axis=1))


def cmfrec(training: Ratings, iterations: int) -> Timed:
    from cmfrec import CMF
    from scipy.sparse import coo_matrix

    matrix = coo_matrix((training["rating"], (training["user"], training["item"])))
    lean = {"finalize_chol": False, "use_float": True, "precompute_for_predictions": False, "verbose": False}
    model = CMF(k=RANK, lambda_=0.05, scale_lam=True, niter=iterations, nthreads=glade.usable_cores(), **lean)
    started = time.perf_counter()
    model.fit(matrix)
    return Timed(time.perf_counter() - started, lambda test: model.predict(test["user"], test["item"]))


def surprise(training: Ratings, **settings: Any) -> Timed:
    import pandas as pd
    from surprise import SVD, Dataset, Reader

    loaded = Dataset.load_from_df(pd.DataFrame(training), Reader(rating_scale=(0.5, 5))).build_full_trainset()
    started = time.perf_counter()
    model = SVD(random_state=0, **settings).fit(loaded)

    def predict(test: Ratings) -> np.ndarray:
        return np.array([model.predict(*pair).est for pair in zip(test["user"], test["item"], strict=True)])

    return Timed(time.perf_counter() - started, predict)


def rmse(predict: Predictor, test: Ratings) -> float:
    return float(np.sqrt(np.mean((np.clip(predict(test), 0.5, 5) - test["rating"]) ** 2)))


@case
def factorization_generated(bench: Bench) -> None:
    """20M generated ratings: we search for the step and the penalty, and the peers are given good ones."""
    rows = bench.size(full=20_000_000, quick=100_000)
    training = data_gen.Ratings(rows=rows).in_memory()
    test = next(iter(data_gen.Ratings(rows=rows, draw=1).batches()))
    target = EQUAL * rmse(ours(training), test)
    contenders = {
        "glade": Contender(lambda: ours(training)),
        "LIBMF": Contender(lambda epochs: libmf(training, epochs), "libmf", efforts=(8, 9, 10, 12, 15, 20)),
        "cmfrec": Contender(lambda iterations: cmfrec(training, iterations), "cmfrec", efforts=(4, 6)),
    }
    if bench.quick:  # Surprise holds each rating in Python objects, which takes too much memory at full size
        contenders["Surprise SVD"] = Contender(
            lambda epochs: surprise(training, n_factors=RANK, n_epochs=epochs, lr_all=0.01, reg_all=0.03),
            "scikit-surprise",
            efforts=(20, 40),
        )
    bench.compare(
        f"generated, {rows:,} ratings, rank {RANK}",
        contenders,
        score=lambda predict: rmse(predict, test),
        accept=lambda error: error <= target,
        score_name="RMSE",
        target=2,
    )


@case
def factorization_movielens(bench: Bench) -> None:
    """ml-latest-small with every fifth rating held out: our defaults against a tuned Surprise."""
    rows = np.loadtxt(bench.public("ratings/ml-latest-small.ratings.csv.gz"), delimiter=",", skiprows=1)
    held_out = np.arange(len(rows)) % 5 == 4
    training, test = (
        {"user": part[:, 0].astype(int), "item": part[:, 1].astype(int), "rating": part[:, 2]}
        for part in (rows[~held_out], rows[held_out])
    )
    tuned = {"n_factors": 100, "n_epochs": bench.size(full=100, quick=10), "lr_all": 0.01, "reg_all": 0.1}
    finding = bench.compare(
        "ml-latest-small",
        {
            "glade": lambda: ours(training),
            "Surprise SVD": Contender(lambda: surprise(training, **tuned), "scikit-surprise", once=True),
        },
        score=lambda predict: rmse(predict, test),
        score_name="RMSE",
        repeats=1,
    )
    bench.record("RMSE with default settings", finding["entries"][0]["score"], at_most=0.850)
