"""The options that every trained model shares."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Literal, get_args

import glade

Method = Literal["auto", "bgd", "sgd"]
Parallel = Literal["merge", "lock", "no_lock"]
GradientRule = Literal["norm", "all", "share", "pooled"]

MOST_CANDIDATES = 1024


@dataclass(kw_only=True)
class DescentOptions:
    method: Annotated[
        Method, "auto follows the curvature; bgd and sgd are batch and stochastic gradient descent"
    ] = "auto"
    candidates: Annotated[
        int | Literal["auto", "clock"],
        "step sizes tried in one pass; auto sets it by a cost model, clock by timing (not repeatable)",
    ] = "auto"
    approximate: Annotated[
        bool, "drop losing candidates, and end passes early, on the evidence of samples"
    ] = True
    parallel: Annotated[Parallel, "how SGD's workers combine: average their models, or share one"] = "merge"
    step: Annotated[float | None, "a fixed step size, for plain bgd or sgd; learned if not given"] = None
    batch_size: Annotated[
        int | Literal["auto"] | None, "rows in each SGD update; auto searches for it along with the step"
    ] = None
    tolerance: Annotated[
        float | None, "the relative distance to the optimal objective at which to stop (1e-6; hinge: 1e-4)"
    ] = None
    max_iterations: Annotated[int, "the most iterations to run"] = 1000
    loss_epsilon: Annotated[
        float, "Stop Loss drops a candidate that can win by at most this share of the leader's gain; 0: exact"
    ] = 0.05
    gradient_rule: Annotated[
        GradientRule,
        "Stop Gradient tests the norm, all dimensions, a 90% share of them, or their pooled error",
    ] = "norm"
    gradient_epsilon: Annotated[
        float, "the relative error in the gradient at which Stop Gradient ends a pass"
    ] = 0.5

    def __post_init__(self) -> None:
        for name, choices in (("method", Method), ("parallel", Parallel), ("gradient_rule", GradientRule)):
            if getattr(self, name) not in get_args(choices):
                raise glade.unknown_name(name, getattr(self, name), get_args(choices))
        self._require_count("candidates", "auto", "clock", most=MOST_CANDIDATES)
        self._require_count("batch_size", "auto", None)
        self._require_count("max_iterations")
        for name in ("step", "tolerance", "gradient_epsilon"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise glade.InputError(f"{name} must be a positive number, not {value!r}")
        if not (isinstance(self.loss_epsilon, Real) and 0 <= self.loss_epsilon < 1):
            raise glade.InputError(f"loss_epsilon must be at least 0 and below 1, not {self.loss_epsilon!r}")
        if self.step is not None and self.method == "auto":
            raise glade.InputError('step needs method = "bgd" or "sgd"; method = "auto" finds its own steps')

    def _require_count(self, name: str, *words: str | None, most: float = math.inf) -> None:
        value = getattr(self, name)
        if value not in words and not (isinstance(value, Integral) and 1 <= int(value) <= most):
            span = "from 1" if most == math.inf else f"from 1 to {most}"
            others = "".join(f' or "{word}"' for word in words if word)
            raise glade.InputError(f"{name} must be a whole number {span}{others}, not {value!r}")
