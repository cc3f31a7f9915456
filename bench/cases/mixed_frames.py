"""Frames of many separate columns, with text, gaps and dates, against a scikit-learn pipeline."""

from functools import partial
from typing import Any

import numpy as np

import glade
import glas
from bench import Bench, Contender, case

NUMBERS, DATES = [f"x{j}" for j in range(100)], ["opened", "closed"]


def mixed_frame(rows: int, vocabularies: tuple[int, ...]) -> Any:
    """Numbers on many scales, a quarter of whose columns have gaps; text with gaps; dates; and a label."""
    import pandas as pd

    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((len(NUMBERS), rows))
    score = rng.normal(0, 0.2, len(NUMBERS)) @ numbers
    numbers *= rng.uniform(0.1, 50, (len(NUMBERS), 1))
    numbers[::4][rng.random(numbers[::4].shape) < 0.05] = np.nan
    columns: dict[str, Any] = dict(zip(NUMBERS, numbers, strict=True))
    for size in vocabularies:
        codes = rng.zipf(1.3, rows) % size
        score += rng.normal(0, 0.5, size)[codes]
        columns[f"one_of_{size}"] = ("v" + pd.Series(codes).astype("str")).where(rng.random(rows) > 0.03)
    columns |= {name: np.datetime64("2020-01-01", "s") + rng.integers(10**8, size=rows) for name in DATES}
    return pd.DataFrame(columns | {"label": score + rng.logistic(size=rows) > 0})


def pipeline(frame: Any, solver: str, iterations: int) -> Any:
    """The usual recipe, in float32. It scales the numbers, without which L-BFGS is far slower."""
    from sklearn import compose, impute, linear_model, preprocessing
    from sklearn.pipeline import make_pipeline

    def as_numbers(columns: Any) -> np.ndarray:
        days = {name: columns[name].astype("int64") / 86_400 for name in DATES}
        return columns.assign(**days).to_numpy(np.float32)

    numbers = make_pipeline(
        preprocessing.FunctionTransformer(as_numbers),
        impute.SimpleImputer(copy=False),
        preprocessing.StandardScaler(copy=False),
    )
    texts = preprocessing.OneHotEncoder(handle_unknown="ignore", dtype=np.float32)
    encoder = compose.make_column_transformer(
        (numbers, NUMBERS + DATES), (texts, compose.make_column_selector("one_of"))
    )
    classifier = linear_model.LogisticRegression(solver=solver, max_iter=iterations, tol=1e-12)
    return make_pipeline(encoder, classifier).fit(frame, frame["label"])


@case
def mixed_frames(bench: Bench) -> None:
    """From a generated pandas frame of 100 float columns, text and dates to a logistic model, and back."""
    rows = bench.size(full=200_000, quick=4_000)
    _compare(bench, rows, (3, 12, 50), "newton-cholesky", efforts=(2, 3, 4))
    if not bench.quick:
        _compare(bench, rows, (3, 12, 50, 400, 5_000), "newton-cg", efforts=(3, 4, 5, 7))


def _compare(bench: Bench, rows: int, vocabularies: tuple[int, ...], newton: str, efforts: Any) -> None:
    from sklearn.metrics import log_loss

    frame = mixed_frame(2 * rows, vocabularies)
    training, test = frame[:rows], frame[rows:]
    sample = test[:30_000]

    def probabilities(model: Any, frame: Any) -> np.ndarray:
        if isinstance(model, glade.Model):
            return model.predict(frame)["probability"].to_numpy()
        return model.predict_proba(frame)[:, 1]

    def ours() -> Any:
        return glade.run(glas.Logistic(tolerance=1e-4), training).value

    def loss(model: Any) -> float:
        return log_loss(sample["label"], probabilities(model, sample))

    model, title = ours(), f"{rows:,} rows with {sum(vocabularies):,} categories"
    target = 1.002 * loss(model)
    solvers = {"lbfgs": (10, 20, 40, 65, 100), newton: efforts}
    peers = {
        f"scikit-learn {name}": Contender(
            partial(pipeline, training, name), "scikit-learn", efforts=steps, once=True
        )
        for name, steps in solvers.items()
    }
    bench.compare(
        f"training, {title}",
        {"glade": ours, **peers},
        score=loss,
        accept=lambda found: found <= target,
        score_name="held-out log loss",
        target=2,
    )
    theirs = pipeline(training[:20_000], "lbfgs", 5)
    bench.compare(
        f"predicting, {title}",
        {
            "glade": partial(probabilities, model, test),
            "scikit-learn": Contender(partial(probabilities, theirs, test), "scikit-learn"),
        },
        target=2,
    )
