"""Where a descent stands: its best model, and whether it should stop."""

import math
from dataclasses import dataclass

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
    converged: bool = False

    @property
    def jitters(self) -> bool:
        return self.stalls >= PATIENCE and not self.reason

    def note(self, objective: float, margin: float) -> bool:
        """Takes in a pass's objective, and says whether its model is the best yet."""
        best, slight = self.best, self.tolerance * abs(objective)
        self.diverged = math.isinf(objective) or objective - best.objective > self.scale
        if self.diverged:
            self.stalls = self.flats = 0
            return False
        self.scale = abs(objective) if math.isinf(self.scale) else self.scale
        # Estimates from different samples cannot be ranked finely, so the later model gets the benefit.
        doubt = margin + (0 if best.high is None else best.high - best.objective)
        gain = best.objective - objective
        self.stalls = 0 if gain + doubt > slight else self.stalls + 1
        self.flats = self.flats + 1 if self.stalls and abs(self.latest - objective) <= slight else 0
        self.latest, self.last_gain = objective, max(gain, 0) if math.isfinite(gain) else 0.0
        if (self.flats if self.convex else self.stalls) >= PATIENCE:
            self.stop(
                f"the objective improved by less than {self.tolerance:g} of itself in each of {PATIENCE} "
                "passes; SGD has no bound on its distance from the optimum"
            )
        return gain + doubt >= 0

    def stop(self, reason: str, converged: bool = True) -> None:
        if not self.reason:
            self.reason, self.converged = reason, converged
