"""One pass in which a line's candidates compete: the slides' speculative iteration, with its looks."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import glade
from glas.models.objective import Candidates, Line, Objective, Point

from .options import DescentOptions
from .sampling import Looks
from .stopping import stop_gradient, stop_loss

PARTS = 16  # partial states between which a sample's variance is measured

# Speculation tries steps that overflow, and they simply lose.
_quietly = np.errstate(over="ignore", invalid="ignore")


@_quietly
def approximate_bgd(race: "Race", sample: "glade.Sample") -> bool:
    """One look during a pass: prune the models by Stop Loss, then let Stop Gradient say whether to end it."""
    if len(race.candidates.alive) > 1:
        race.prune_by_stop_loss(sample)
    remaining = len(race.candidates.alive)
    return race.looks.may_stop(sample.rows_read, remaining) and race.meets_stop_gradient(sample)


class CandidateSums(glade.GLA):
    """Sums the loss and gradient of every living candidate."""

    def __init__(self, objective: Objective, line: Line) -> None:
        self.columns, self.candidates = objective.inputs(), objective.candidates(line)

    def inputs(self) -> dict[str, Any]:
        return self.columns

    def init(self) -> dict[str, Any]:
        return self.candidates.fields()

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        self.candidates.accumulate(state, chunk)


@dataclass
class Race:
    """The driver's side of the pass. `current` is the model at step zero, if anything is known of it."""

    objective: Objective
    line: Line
    options: DescentOptions
    looks: Looks
    whiten: Callable[[np.ndarray], np.ndarray]
    current: Point | None = None

    @_quietly
    def __post_init__(self) -> None:
        line = self.line
        self.sums = CandidateSums(self.objective, line)
        self.candidates: Candidates = self.sums.candidates
        self.penalties = self.objective.penalty.along(line.origin, line.direction, line.steps)
        self.values = np.full(len(line.steps), np.inf)  # each candidate's objective, as last estimated
        self.drops: dict[int, tuple[int, str]] = {}  # the rows read, and the reason

    def run(self) -> Generator["glade.Pass", Any, None]:
        looks = self.looks
        self.sample = yield glade.Pass(
            self.sums,
            looks.most,
            looks.first,
            looks.growth,
            PARTS if looks.sampled else None,
            steer=partial(approximate_bgd, self),
        )
        self._finish()

    def prune_by_stop_loss(self, sample: "glade.Sample") -> None:
        alive, line = self.candidates.alive, self.line
        steps, offsets = line.steps[alive], self.penalties[alive]
        losses = self.candidates.losses(sample.parts)[:, alive]
        standing = int(steps.argmin())
        known = self.current is not None and self.current.exact
        if self.current is not None and known and steps[standing] == 0 and alive[standing] < line.graded:
            # Near the optimum, noise in the slope along the line swamps the differences between candidates.
            # The last pass found that slope exactly, so the sample need only tell how the line bends.
            of_penalty = np.zeros_like(line.origin)
            self.objective.penalty.add_gradient(line.origin, of_penalty)
            slopes = self.candidates.gradient(sample.parts, alive[standing]) @ line.direction
            losses = losses - np.outer(slopes, steps)
            offsets = offsets + steps * ((self.current.gradient - of_penalty) @ line.direction)

        values, reasons = stop_loss(sample, losses, offsets, steps, self.options.loss_epsilon)
        self._set_values(values)
        moving = sum(1 for step, reason in zip(steps, reasons, strict=True) if step and not reason)
        if steps[standing] == 0 and (moving > 1 or (known and moving)):
            # The current model is the yardstick while others compete. If it is known, it needs no more rows.
            reasons[standing] = None if moving > 1 else "known"
        for candidate, reason in zip(alive.tolist(), reasons, strict=True):
            if reason:
                self.drops[candidate] = (sample.rows_read, reason)
        if any(reasons):
            self.candidates.keep(alive[[not reason for reason in reasons]])

    def meets_stop_gradient(self, sample: "glade.Sample") -> bool:
        """Whether the leader's gradient is known well enough."""
        alive = self.candidates.alive
        graded = alive[alive < self.line.graded]
        if not len(graded):
            return True
        leader = graded[self.values[graded].argmin()]
        slope, gradients = self._slope(sample, leader), self.candidates.gradient(sample.parts, leader)
        rule, epsilon = self.options.gradient_rule, self.options.gradient_epsilon
        if rule == "norm":
            slope, gradients = self.whiten(slope), self.whiten(gradients)
        return stop_gradient(slope, sample.total(gradients)[1], sample.critical, rule, epsilon)

    def best(self) -> int:
        """The survivor with the least objective."""
        alive = self.candidates.alive
        return int(alive[self.values[alive].argmin()])

    @_quietly
    def point(self, candidate: int) -> Point:
        """What the finished pass knows about a surviving, graded candidate."""
        sample, candidates = self.sample, self.candidates
        weights, scale = self.line.weights(candidate), sample.rows / sample.rows_read
        gradient, diagonal = candidates.gradient(sample.state, candidate), candidates.diagonal(sample.state)
        margin = noise = 0.0
        if not sample.exact:
            gradient, diagonal = gradient * scale, None if diagonal is None else diagonal * scale
            _, variance = sample.total(candidates.unsmoothed(sample.parts, candidate)[0])
            margin = sample.critical * float(np.sqrt(variance))
            noise = (
                float(sample.total(self.whiten(candidates.gradient(sample.parts, candidate)))[1].sum()) / 2
            )
        elif gradient.base is not None and gradient.base.size > gradient.size + 1:
            gradient = gradient.copy()  # a view would keep every candidate's gradient in memory
        self.objective.penalty.add_gradient(weights, gradient)
        loss, slack = candidates.unsmoothed(sample.state, candidate)
        value, objective = float(self.values[candidate]), float(loss * scale + self.penalties[candidate])
        return Point(
            weights,
            value,
            gradient,
            sample.rows_read,
            sample.exact,
            objective,
            margin,
            noise,
            float(slack * scale),
            diagonal,
        )

    def records(self, stride: float) -> list[dict[str, Any]]:
        """Each moving candidate's entry in the history."""
        records = []
        for candidate, (step, value) in enumerate(
            zip(self.line.steps.tolist(), self.values.tolist(), strict=True)
        ):
            dropped_at, reason = self.drops.get(candidate, (None, None))
            if step:
                loss = value if np.isfinite(value) else None
                records.append(
                    {"step": step * stride, "loss": loss, "dropped_at": dropped_at, "reason": reason}
                )
        return records

    @_quietly
    def _finish(self) -> None:
        losses, _ = self.sample.total(self.candidates.losses(self.sample.parts))
        alive = self.candidates.alive
        self._set_values(losses[alive] + self.penalties[alive])

    def _set_values(self, values: np.ndarray) -> None:
        """Of a dropped candidate, the distance to the survivors is known far better than the value."""
        alive, values = self.candidates.alive, np.where(np.isfinite(values), values, np.inf)
        shift = values.min() - self.values[alive[values.argmin()]]
        if np.isfinite(shift):
            self.values += shift
        self.values[alive] = values

    def _slope(self, sample: "glade.Sample", candidate: int) -> np.ndarray:
        gradient, _ = sample.total(self.candidates.gradient(sample.parts, candidate))
        weights = self.line.weights(candidate)
        self.objective.penalty.add_gradient(weights, gradient)
        return self.objective.penalty.least_slope(weights, gradient)
