"""Where a descent stands: its best model, and whether it should stop."""

import math
from dataclasses import dataclass

from glas.models.stochastic import StochasticModel

from ..fit import Fit

PATIENCE = 3  # passes in a row


@dataclass
class Standing:
    best: Fit
    tolerance: float
    # A convex objective that jitters without improving calls for smaller steps. Any other may have
    # turned for good, as a held-out error does.
    convex: bool
    passes: int = 0
    latest: float = math.inf  # the objective of the last model scored
    last_gain: float = 0.0
    scale: float = math.inf  # the size of the first objective; a rise of more than this is a divergence
    stalls: int = 0  # passes in a row that did not improve on the best
    flats: int = 0  # and those that did not move at all
    diverged: bool = False
    penalty_scale: float = 1.0
    reason: str | None = None
    settled: bool = False  # whether it stopped for want of progress

    @property
    def jitters(self) -> bool:
        return self.stalls >= PATIENCE and not self.reason

    def note(self, fit: Fit) -> None:
        """Takes in a pass's best model."""
        objective, slight = fit.objective, self.tolerance * abs(fit.objective)
        gain = self.best.objective - objective
        self.diverged = math.isinf(objective) or -gain > self.scale
        if self.diverged:
            self.stalls = self.flats = 0
            return
        self.scale = abs(objective) if math.isinf(self.scale) else self.scale
        # Estimates from different samples cannot be ranked finely, so the later model gets the benefit.
        doubt = sum(one.high - one.objective for one in (fit, self.best) if one.high is not None)
        self.best = fit if gain + doubt >= 0 else self.best
        self.stalls = 0 if gain + doubt > slight else self.stalls + 1
        self.flats = self.flats + 1 if self.stalls and abs(self.latest - objective) <= slight else 0
        self.latest, self.last_gain = objective, max(gain, 0) if math.isfinite(gain) else 0.0
        if (self.flats if self.convex else self.stalls) >= PATIENCE:
            little = f"less than {self.tolerance:g} of itself"
            self.settle(f"the objective improved by {little} in each of {PATIENCE} passes")

    def settle(self, reason: str) -> None:
        if not self.reason:
            self.reason, self.settled = reason, True

    def verdict(self, model: StochasticModel, most_passes: int) -> tuple[bool, str]:
        """Whether descent has converged, and why it ended. Small steps level off far from an optimum too."""
        reason = self.reason or f"SGD reached max_iterations = {most_passes}"
        if not self.settled or not self.convex or model.aims_at_plateau:
            return self.settled, reason
        if model.gap <= self.tolerance * abs(self.best.objective):
            return True, f"{reason}, and its gradient and curvature put it that near the optimum"
        return False, f'{reason}, but SGD cannot tell how far off the optimum is; method = "auto" can'
