"""The slides' two tests within a pass: Stop Loss and Stop Gradient."""

import numpy as np

import glade

from .options import GradientRule

SHARE_OF_DIMENSIONS = 0.9


def stop_loss(
    sample: "glade.Sample", losses: np.ndarray, offsets: np.ndarray, steps: np.ndarray, epsilon: float
) -> tuple[np.ndarray, list[str | None]]:
    """Estimates each candidate's objective, and says why it can be dropped, if it can.

    `losses` is [parts, candidates], and `offsets` is the rest of each objective. All candidates saw the same
    rows, so the tests are on paired differences, which are far tighter than separate intervals.
    """
    values = sample.total(losses)[0] + offsets
    values[~np.isfinite(values)] = np.inf
    leader = int(values.argmin())
    if values[leader] == np.inf:
        return values, [None] * len(values)
    gain = values[steps == 0].min(initial=np.inf) - values[leader]
    indifference = epsilon * gain if np.isfinite(gain) else 0.0
    if values[0] - values[leader] < indifference / 2:
        leader = 0  # the step for which the direction was made, which lands weights on exact zeros
    return values, drop_reasons(sample, losses, values, leader, indifference)


def drop_reasons(
    sample: "glade.Sample", losses: np.ndarray, values: np.ndarray, leader: int, indifference: float
) -> list[str | None]:
    """Exact pruning drops what is surely worse; approximate pruning, what cannot win by `indifference`."""
    _, variances = sample.total(losses - losses[:, [leader]])
    least_excess = values - values[leader] - sample.critical * np.sqrt(variances)
    reasons: list[str | None] = [None] * len(values)
    for candidate, (value, excess) in enumerate(zip(values, least_excess, strict=True)):
        if not np.isfinite(value):
            reasons[candidate] = "not finite"
        elif excess > -indifference and candidate != leader:
            reasons[candidate] = "exact" if excess > 0 else "approximate"
    return reasons


def stop_gradient(
    gradient: np.ndarray, variances: np.ndarray, critical: float, rule: GradientRule, epsilon: float
) -> bool:
    """Whether the gradient is known to within the relative error `epsilon`."""
    if rule == "norm":
        return bool(variances.sum() <= epsilon**2 * (gradient @ gradient))
    errors = critical * np.sqrt(variances) / np.maximum(np.abs(gradient), np.finfo(float).tiny)
    if rule == "all":
        return bool(np.all(errors <= epsilon))
    if rule == "share":
        return bool(np.mean(errors <= epsilon) >= SHARE_OF_DIMENSIONS)
    return bool(errors.sum() <= len(errors) * epsilon)
