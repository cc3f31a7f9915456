"""Answers: a GLA's estimate, and the result that users get."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glade.authoring.values import is_numeric, leaves, map_leaves


@dataclass(frozen=True)
class Estimate:
    """A value, and bounds that are built like it. None, or NaN in an array, means no bound."""

    value: Any
    low: Any = None
    high: Any = None
    exact: bool = False
    notes: tuple[str, ...] = ()
    error: float | None = None  # the relative error, where the bounds do not show it

    @classmethod
    def of(cls, answer: Any, exact: bool) -> "Estimate":
        """A bare value as an estimate. An exact number is its own bounds."""
        if isinstance(answer, Estimate):
            return answer
        bounds = answer if exact and all(map(is_numeric, leaves(answer))) else None
        return cls(answer, bounds, bounds, exact)

    @classmethod
    def reported(cls, answer: Any) -> "Estimate":
        """What was given to `Run.report`, as an estimate."""
        return cls.of(answer() if callable(answer) else answer, exact=False)

    def relative_error(self) -> float:
        """The furthest that any bound lies from its value, as a share of that value."""
        if self.exact:
            return 0.0
        if self.error is not None:
            return self.error
        if self.low is None or self.high is None:
            return np.inf
        return max(leaves(map_leaves(_relative_reach, self.value, self.low, self.high)), default=np.inf)


def _relative_reach(value: Any, low: Any, high: Any) -> float:
    if not (is_numeric(value) and is_numeric(low) and is_numeric(high)):
        return np.inf
    reach = np.maximum(np.subtract(high, value), np.subtract(value, low))
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = np.where(reach == 0, 0, reach / np.abs(value))
    return float(np.max(np.nan_to_num(relative, nan=np.inf, posinf=np.inf), initial=0))


@dataclass(frozen=True)
class Result:
    value: Any
    low: Any
    high: Any
    exact: bool
    rows: int
    rows_read: int  # over all passes
    seconds: float
    history: list[dict[str, Any]]
    notes: list[str]
    interrupted: bool = False

    def __repr__(self) -> str:
        """Without an exact value's bounds, which only repeat it."""
        names = ["value", *["low", "high"] * (not self.exact), "exact", "rows", "rows_read"]
        shown = [f"{name}={getattr(self, name)!r}" for name in names] + [f"seconds={self.seconds:.3g}"]
        shown += [
            f"{name}={getattr(self, name)!r}" for name in ("notes", "interrupted") if getattr(self, name)
        ]
        return f"Result({', '.join(shown)})"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, carrying the best result so far, if there is one."""

    def __init__(self, result: Result | None) -> None:
        super().__init__()
        self.result = result
