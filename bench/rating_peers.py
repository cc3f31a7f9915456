"""LIBMF, cmfrec and Surprise, each timed from ratings in its own input form to a trained model."""

import contextlib
import io
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import glade
from bench import Timed

Ratings = dict[str, np.ndarray]
Predictor = Callable[[Ratings], np.ndarray]

_SLOWEST_UPDATE = 1e-7  # seconds: several times what LIBMF takes


def libmf(training: Ratings, epochs: int, *, rank: int, step: float, l2: float, bins: int = 12) -> Timed:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from libmf import mf

    triples = np.column_stack([training[name].astype(np.float32) for name in ("user", "item", "rating")])
    settings = {"k": rank, "eta": step, "lambda_p1": 0, "lambda_q1": 0, "lambda_p2": l2, "lambda_q2": l2}
    settings |= {"nr_iters": epochs, "nr_bins": max(bins, 4 * glade.usable_cores()), "copy_data": False}
    for _ in range(5):  # its threads can deadlock after a short last epoch; such a run does not count
        solver = mf.MF(nr_threads=glade.usable_cores(), quiet=True, **settings)
        fitting = threading.Thread(target=solver.fit, args=(triples,), daemon=True)
        started = time.perf_counter()
        fitting.start()
        fitting.join(1 + _SLOWEST_UPDATE * epochs * len(triples))
        if solver.model:
            break
    else:
        raise TimeoutError("LIBMF did not return")
    seconds, model = time.perf_counter() - started, solver.model
    users = np.ctypeslib.as_array(model.P, (model.m, rank))
    items = np.ctypeslib.as_array(model.Q, (model.n, rank))
    # Its binding's own `predict` does not give these products.
    return Timed(seconds, lambda test: np.einsum("ij,ij->i", users[test["user"]], items[test["item"]]))


def cmfrec(training: Ratings, iterations: int, *, rank: int, l2: float = 0.05) -> Timed:
    from cmfrec import CMF
    from scipy.sparse import coo_matrix

    matrix = coo_matrix((training["rating"], (training["user"], training["item"])))
    lean = {"finalize_chol": False, "use_float": True, "precompute_for_predictions": False, "verbose": False}
    model = CMF(k=rank, lambda_=l2, scale_lam=True, niter=iterations, nthreads=glade.usable_cores(), **lean)
    started = time.perf_counter()
    model.fit(matrix)
    return Timed(time.perf_counter() - started, lambda test: model.predict(test["user"], test["item"]))


def surprise(training: Ratings, epochs: int, *, rank: int, step: float, l2: float) -> Timed:
    import pandas as pd
    from surprise import SVD, Dataset, Reader

    loaded = Dataset.load_from_df(pd.DataFrame(training), Reader(rating_scale=(0.5, 5))).build_full_trainset()
    settings: dict[str, Any] = {"n_factors": rank, "n_epochs": epochs, "lr_all": step, "reg_all": l2}
    started = time.perf_counter()
    model = SVD(random_state=0, init_std_dev=0.02, **settings).fit(loaded)

    def predict(test: Ratings) -> np.ndarray:
        return np.array([model.predict(*pair).est for pair in zip(test["user"], test["item"], strict=True)])

    return Timed(time.perf_counter() - started, predict)
