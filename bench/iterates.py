"""How soon one of scikit-learn's logistic solvers reaches a gap, found by watching a single fit."""

import bisect
import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np

from bench import Timed

SPACING = 1.5  # scoring is slow, so it waits until the time has grown by this factor


@dataclass(frozen=True)
class Solution:
    coef: np.ndarray
    intercept: Any
    penalises_intercept: bool = False  # then it solves a slightly different problem, and is scored on that


class _Enough(BaseException):
    """Ends a fit."""


@dataclass
class WatchedFit:
    """Times `fit` up to its first model that `is_accurate`, with the clock stopped for scoring."""

    fit: Callable[[], Any]
    is_accurate: Callable[[Solution], bool]
    needed: int | None = None  # how many models that took, so that a repeat need score none

    def __call__(self, patience: float) -> Timed:
        """If no model is accurate within `patience` seconds, this gives the first that came after."""
        path: list[Timed] = []
        began, next_scoring, too_few = time.perf_counter(), 0.0, 0

        def see(model: Solution) -> None:
            nonlocal began, next_scoring, too_few
            path.append(Timed(seconds := time.perf_counter() - began, model))
            if len(path) == self.needed or (self.needed is None and seconds > patience):
                raise _Enough
            if self.needed is None and seconds > next_scoring:
                if self.is_accurate(model):
                    raise _Enough
                next_scoring, too_few = SPACING * seconds, len(path)
                began = time.perf_counter() - seconds

        with contextlib.suppress(_Enough), _showing_models(see):
            self.fit()
        if self.needed is None and self.is_accurate(path[-1].output):
            first = bisect.bisect_left(
                path, True, too_few, len(path) - 1, key=lambda at: self.is_accurate(at.output)
            )
            self.needed = first + 1
        return path[int(min(self.needed or math.inf, len(path))) - 1]


@contextlib.contextmanager
def _showing_models(see: Callable[[Solution], None]) -> Iterator[None]:
    """lbfgs, newton-cg and newton-cholesky all end an iteration by taking the gradient at its new model."""
    from sklearn.linear_model._linear_loss import LinearModelLoss

    def watched(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(loss: Any, coef: np.ndarray, *others: Any, **options: Any) -> Any:
            result = method(loss, coef, *others, **options)
            see(Solution(*loss.weight_intercept(coef.copy())))
            return result

        return call

    methods: Any = {name: watched(getattr(LinearModelLoss, name)) for name in ("loss_gradient", "gradient")}
    with mock.patch.multiple(LinearModelLoss, **methods):
        yield
