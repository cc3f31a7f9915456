"""How well scores predict labels. Scores are [rows, outputs], and y is as `Target.rows` gives it."""

from collections.abc import Iterable

import numpy as np

Scored = Iterable[tuple[np.ndarray, np.ndarray]]


def predicted_classes(scores: np.ndarray) -> np.ndarray:
    return (scores[..., 0] > 0).astype(np.int64) if scores.shape[-1] == 1 else scores.argmax(axis=-1)


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """Under the logistic or softmax model, with the classes along the last axis."""
    if scores.shape[-1] == 1:
        return np.minimum(scores * [-1, 1], 0) - np.log1p(np.exp(-np.abs(scores)))
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def positive_probabilities(scores: np.ndarray) -> np.ndarray:
    """Under the logistic model, from its one score for each row."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-scores))


def classification_metrics(scored: Scored, has_probabilities: bool) -> dict[str, float | None]:
    rows = correct = 0
    loss = 0.0
    negatives, positives = [], []
    for scores, y in scored:
        truth = np.maximum(y, 0).astype(np.int64)
        rows += len(y)
        correct += int((predicted_classes(scores) == truth).sum())
        if has_probabilities:
            loss -= float(np.take_along_axis(log_probabilities(scores), truth[:, None], axis=1).sum())
        if scores.shape[1] == 1:
            negatives.append(scores[y < 0, 0])
            positives.append(scores[y > 0, 0])
    metrics: dict[str, float | None] = {"accuracy": correct / rows}
    if has_probabilities:
        metrics["log_loss"] = loss / rows
    if positives:
        metrics["auc"] = area_under_curve(np.concatenate(negatives), np.concatenate(positives))
    return metrics


def area_under_curve(negatives: np.ndarray, positives: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, ties counting half. Sorts both in place."""
    if len(negatives) == 0 or len(positives) == 0:
        return None
    negatives.sort()
    positives.sort()
    below = np.searchsorted(negatives, positives, "left").sum(dtype=np.float64)
    not_above = np.searchsorted(negatives, positives, "right").sum(dtype=np.float64)
    return float((below + not_above) / 2 / len(negatives) / len(positives))


def regression_metrics(scored: Scored, label_variance: float) -> dict[str, float | None]:
    rows, squares, sizes = 0, 0.0, 0.0
    for scores, y in scored:
        errors = scores[:, 0] - y
        rows += len(y)
        squares += float(np.square(errors).sum())
        sizes += float(np.abs(errors).sum())
    explained = 1 - squares / rows / label_variance if label_variance else None
    return {"rmse": (squares / rows) ** 0.5, "mae": sizes / rows, "r2": explained}
