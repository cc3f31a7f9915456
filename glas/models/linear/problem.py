"""Features, labels and a loss: all of a linear model's objective but its penalty."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import glade
from glas.descent.fit import Fit
from glas.descent.trainer import Trainer
from glas.features import Features, Target
from glas.models.penalty import Penalty

from .losses import LOGISTIC, Loss
from .model import LinearModel
from .objective import LinearObjective


@dataclass(frozen=True)
class Solution:
    """A row of `coef`, and an intercept, for each of the model's scores, in the user's units."""

    coef: np.ndarray
    intercept: np.ndarray
    fit: Fit | None = None


@dataclass(frozen=True)
class Problem:
    features: Features
    target: Target
    loss: Loss
    fit_intercept: bool
    dtype: type  # of the arithmetic, where the features leave a choice

    @property
    def is_softmax(self) -> bool:
        return self.target.is_multiclass and self.loss is LOGISTIC

    @property
    def outputs(self) -> int:
        return len(self.target.totals) if self.target.is_multiclass else 1

    def inputs(self, *others: str) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in (*self.features.columns, *self.target.columns, *others)}

    def objectives(self, penalty: Penalty) -> list[Any]:
        """One objective, or one for each class against the rest."""
        l1, l2 = penalty.l1, float(penalty.l2)
        if self.is_softmax:
            from .softmax import SoftmaxObjective

            return [SoftmaxObjective(self.features, self.target, l1, l2, self.fit_intercept, self.dtype)]
        targets = (
            map(self.target.against_the_rest, range(self.outputs)) if self.outputs > 1 else [self.target]
        )
        return [
            LinearObjective(self.features, each, self.loss, l1, l2, self.fit_intercept) for each in targets
        ]

    def solve(
        self,
        penalty: Penalty,
        trainer: Trainer,
        run: Any,
        start: Solution | None = None,
        report: Callable[..., None] | None = None,
        resumable: bool = False,
    ) -> Generator[Any, Any, Solution]:
        """`report(solution, **record)` is given a function that makes the best solution so far."""
        objectives = self.objectives(penalty)
        latest: dict[int, Fit] = {}

        def descent(k: int, objective: Any) -> Generator[Any, Any, Fit]:
            def progress(fit: Fit, **record: Any) -> None:
                latest[k] = fit
                if report and len(latest) == len(objectives):
                    fits = [latest[k] for k in range(len(objectives))]
                    record = {"iteration": fit.iterations, "objective": fit.objective} | record
                    if len(fits) > 1:
                        record |= {"class": k, "objective": sum(fit.objective for fit in fits)}
                    report(lambda: self._fitted(objectives, fits), **record)

            own_run = run if len(objectives) == 1 else run.branch(f"class {k}", lambda answer: None)
            first = None if start is None else self.weights(objective, start, k)
            return trainer.minimise(objective, own_run, first, progress, resumable)

        descents = [descent(k, objective) for k, objective in enumerate(objectives)]
        fits = (
            (yield from glade.in_shared_scans(descents)) if len(descents) > 1 else [(yield from descents[0])]
        )
        return self._fitted(objectives, fits)

    def weights(self, objective: Any, start: Solution, k: int) -> np.ndarray:
        """The flat weights that stand for `start` in the k-th of `objectives`."""
        intercept = (start.intercept + start.coef @ self.features.shift) * self.fit_intercept
        rows = slice(None) if self.is_softmax else k
        return objective.weights(start.coef[rows], intercept[rows])

    def solution(self, objectives: list[Any], weights: list[np.ndarray]) -> Solution:
        """The inverse of `weights`, for all the objectives together."""
        parts = [objective.coefficients(own) for objective, own in zip(objectives, weights, strict=True)]
        coefs, intercepts = zip(*parts, strict=True)
        coef = np.atleast_2d(coefs[0]) if len(coefs) == 1 else np.array(coefs)
        return Solution(coef, np.ravel(intercepts) - coef @ self.features.shift)

    def model(self, penalty: Penalty, solution: Solution, **facts: Any) -> LinearModel:
        if fit := solution.fit:
            facts |= {"objective": float(fit.objective), "converged": bool(fit.converged)}
            facts |= {"reason": fit.reason, "iterations": int(fit.iterations)}
        return LinearModel(
            coef=solution.coef if self.outputs > 1 else solution.coef[0],
            intercept=solution.intercept if self.outputs > 1 else float(solution.intercept[0]),
            loss=self.loss.name,
            l1=penalty.l1,
            l2=float(penalty.l2),
            label=self.target.label,
            labels=self.target.labels,
            recipe=self.features.recipe,
            missing=self.features.missing,
            **facts,
        )

    def _fitted(self, objectives: list[Any], fits: list[Fit]) -> Solution:
        return replace(self.solution(objectives, [fit.weights for fit in fits]), fit=_joined(fits))


def _joined(fits: list[Fit]) -> Fit:
    """The outcome of several independent descents, whose objectives add up."""

    def total(bound: str) -> float | None:
        values = [fit.objective if fit.exact else getattr(fit, bound) for fit in fits]
        return None if None in values else sum(values)

    weakest = min(fits, key=lambda fit: fit.converged)
    return replace(
        weakest,
        objective=sum(fit.objective for fit in fits),
        iterations=max(fit.iterations for fit in fits),
        exact=all(fit.exact for fit in fits),
        low=total("low"),
        high=total("high"),
    )
