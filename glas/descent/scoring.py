"""The objective of one finished model, exactly or to within the run's `error`."""

from collections.abc import Generator
from typing import Any

import numpy as np

import glade
from glas.models.objective import Line, Objective

from .race import CandidateSums
from .sampling import FIRST_LOOK

PARTS, GROWTH = 128, 1.15  # the sample may be large, so it must not overshoot by much


def score(
    objective: Objective, weights: np.ndarray, run: Any, exact: bool = False
) -> Generator["glade.Pass", Any, tuple[float | None, float, float | None]]:
    """The low bound, the objective and the high bound. There are no bounds once every row has been read."""
    sums, penalty = (
        CandidateSums(objective, Line.through(weights, graded=0)),
        objective.penalty.value(weights),
    )

    def estimate(sample: "glade.Sample") -> tuple[float, float]:
        loss, variance = sample.total(sums.candidates.unsmoothed(sample.parts, 0)[0])
        return float(loss) + penalty, 0.0 if sample.exact else sample.critical * float(np.sqrt(variance))

    def is_precise(sample: "glade.Sample") -> bool:
        value, margin = estimate(sample)
        return 0 < margin <= run.error * abs(value)

    if run.error and not exact:
        first = max(4 * FIRST_LOOK, objective.least_sample, int(run.error**-2))
        sample = yield glade.Pass(sums, first_look=first, growth=GROWTH, parts=PARTS, steer=is_precise)
    else:
        sample = yield glade.Pass(sums)
    value, margin = estimate(sample)
    return (None, value, None) if sample.exact else (value - margin, value, value + margin)
