"""Online aggregation: one pass that reports estimates, and ends once they are good enough."""

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from glade.authoring.gla import GLA, Pass, Passes
from glade.authoring.stacks import estimated
from glade.execution.jackknife import LEAST_DRAWS
from glade.execution.outliers import OutlierWatch
from glade.execution.sample import Sample

if TYPE_CHECKING:
    from glade.execution.run import Run

_FIRST_LOOK = 512
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 48
_PARTS, _FEWEST_PARTS = 32, 8
_BYTES_FOR_PARTS = 64 << 20
# Estimates that are only shown, and decide nothing, get this share of the time, after a small allowance.
_SHARE_FOR_DISPLAY, _ALLOWANCE_SECONDS = 0.015, 0.02


def aggregate(gla: GLA, run: "Run") -> Passes:
    if not run.wants_estimates:
        sample = yield Pass(gla, first_look=_FIRST_LOOK if gla.overrides("steer") else None)
        return estimated(sample)

    spent, error = 0.0, math.inf
    # A GLA with its own estimate knows better what outliers can do to it.
    by_default = not (gla.overrides("estimate") or gla.overrides("steer"))
    watch = OutlierWatch(run.table, gla.reads(run.table) if by_default else [])

    def look(sample: Sample) -> bool:
        nonlocal spent, error
        affordable = spent <= _ALLOWANCE_SECONDS + _SHARE_FOR_DISPLAY * run.seconds
        if affordable or run.error is not None or run.time_limit is not None:
            began = time.thread_time()
            try:
                estimate = estimated(replace(sample, outliers_unseen=not watch.satisfied))
            except (ArithmeticError, LookupError, TypeError, ValueError):
                if not by_default:
                    raise
                return False  # `terminate` may rightly fail on few rows; a real fault shows at the end
            error = estimate.relative_error()
            run.report(estimate, relative_error=min(error, 1e300))
            spent += time.thread_time() - began if run.progress.reports > 1 else 0  # the first loads code
            if run.error is not None and error <= run.error:
                return True
        return gla.steer(sample)

    parts, first_look = _parts_and_first_look(gla.layout().nbytes, run)
    watching = [] if watch.satisfied else [Pass(watch, first_look=first_look, table=run.table)]
    looks: dict[str, Any] = {"first_look": first_look, "growth": lambda sample: _growth(sample, error, run)}
    *_, sample = yield [*watching, Pass(gla, parts=parts, steer=look, **looks)]
    return estimated(sample)


def _growth(sample: Sample, error: float, run: "Run") -> float:
    """How many times more rows to have read by the next look. Each look costs milliseconds."""
    if run.time_limit is not None:  # the rows since the last look are lost when time runs out
        return 1.5
    if not run.error:
        return 4 if 128 * sample.rows_read < sample.rows else 2
    if math.isinf(error):
        return max(2, LEAST_DRAWS * sample.rows_per_draw / sample.rows_read)
    # Bounds narrow with the square root of the rows, so aim a little past the size that should do.
    return min(max(_LEAST_GROWTH, 1.2 * (error / run.error) ** 2), _MOST_GROWTH)


def _parts_and_first_look(state_bytes: int, run: "Run") -> tuple[int, int]:
    """A look costs about as much as a row for each few bytes of state, so large states look later."""
    first_look = max(_FIRST_LOOK, state_bytes // 8)
    if run.error is None and run.time_limit is None:
        first_look = max(first_look, run.table.rows // 1024)
    if _PARTS * state_bytes <= _BYTES_FOR_PARTS:
        return _PARTS, first_look
    if run.error is None and run.time_limit is None:  # bounds just for show are not worth so much memory
        return 1, 4 * state_bytes
    if run.time_limit is not None:  # until the first look there is no answer to return
        first_look = min(first_look, max(_FIRST_LOOK, run.table.rows // 32))
    return (_FEWEST_PARTS if 6 * _FEWEST_PARTS * state_bytes <= run.memory else 1), first_look
