"""The GLA that trains any objective by the method that its options name."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.models.objective import Objective

from .fit import Fit, Report
from .options import DescentOptions

log = logging.getLogger("glade")


@dataclass(kw_only=True)
class Trainer(DescentOptions, glade.GLA):
    """Subclasses write `objective`, and `model` if the result should be more than a `Fit`."""

    def objective(self, table: "glade.Table") -> Objective:
        """What to minimise. Like `prepare`, this may read the schema and statistics but no rows."""
        raise NotImplementedError

    def surveyed(self, run: Any) -> Generator["glade.Pass", Any, Objective]:
        """In place of `objective`, for a model that must make passes before it knows its own shape."""
        yield from ()
        return self.objective(run.table)

    def model(self, objective: Any, fit: Fit) -> Any:
        """The run's value."""
        return fit

    def iterate(self, run: Any) -> Generator["glade.Pass", Any, Any]:
        objective = yield from self.surveyed(run)
        fit = yield from self.minimise(objective, run, report=self.reporter(objective, run), resumable=True)
        if not fit.converged:
            log.warning("Training has not converged: %s.", fit.reason)
        return self.answer(objective, fit)

    def minimise(
        self,
        objective: Objective,
        run: Any,
        start: np.ndarray | None = None,
        report: Report = lambda fit, **record: None,
        resumable: bool = False,
    ) -> Generator["glade.Pass", Any, Fit]:
        """Descends from `start`. A run has one checkpoint, which only a `resumable` descent uses."""
        if self.method == "sgd":
            from .stochastic import descend
        else:
            from .batch import descend
        return (yield from descend(objective, self, run, start, report, resumable))

    def reporter(self, objective: Objective, run: Any) -> Report:
        """Offers each fit as the run's answer so far. A model is built only if someone asks for it."""

        def report(fit: Fit, **record: Any) -> None:
            known = {"iteration": fit.iterations, "objective": fit.objective}
            run.report(lambda: self.answer(objective, fit), **(known | record))

        return report

    def answer(self, objective: Objective, fit: Fit) -> "glade.Estimate":
        """The model, with the bounds on its objective."""
        low, high = (fit.objective, fit.objective) if fit.exact else (fit.low, fit.high)
        return glade.Estimate(self.model(objective, fit), low, high, exact=fit.exact)
