"""How many rows each pass reads: a few at first, more as the gradient fades, and in the end all."""

import math
from dataclasses import dataclass

from glas.models.objective import Objective, Point

FIRST_LOOK = 16_384


@dataclass(frozen=True)
class Looks:
    """One pass's plan. By default it reads every row, with no looks."""

    first: int | None = None
    most: int | None = None
    growth: float = 2.0
    stop_within: int = 0  # Stop Gradient may end the pass at looks up to this many rows
    await_winner: bool = True  # and only once Stop Loss has left one candidate

    @property
    def sampled(self) -> bool:
        return self.first is not None

    def may_stop(self, rows_read: int, candidates: int) -> bool:
        return rows_read <= self.stop_within and (candidates == 1 or not self.await_winner)


class Exact:
    """Every pass reads every row, for every candidate."""

    @property
    def pays(self) -> bool:
        """Whether the table is large enough for this way of sampling."""
        return True

    def looks(self, prune: bool = True) -> Looks:
        return Looks()

    def update(self, point: Point, decrement: float, goal: float) -> None:
        """`decrement` is the gain that the next step promises, and `goal` the gap to reach."""

    def distrusts(self, point: Point) -> bool:
        """Whether the point's sample is too poor to step from. If so, the next will be larger."""
        return False


class Approximate(Exact):
    """The slides' way: every pass starts small, and its looks decide when it ends."""

    def __init__(self, objective: Objective, rows: int) -> None:
        self.rows = rows
        self.first = max(FIRST_LOOK, 4 * objective.size, objective.least_sample)
        self.least = float(self.first)
        self.exact = False

    @property
    def pays(self) -> bool:
        return self.rows >= 4 * self.first

    def looks(self, prune: bool = True) -> Looks:
        if self.exact or self.least > self.rows / 2:
            return Looks(self.first, growth=4.0) if prune else Looks()
        return Looks(int(self.least), stop_within=self.rows // 2)

    def update(self, point: Point, decrement: float, goal: float) -> None:
        # Samples that all miss a few decisive rows would agree for ever, so the least sample creeps up.
        self.exact, self.least = point.exact, 1.1 * self.least


class Growing(Exact):
    """For Newton steps, which use up what a sample knows at once: sizes are planned, and grow quickly."""

    GROWTH = 8
    SETTLED = 30  # a step's gain, over the sample's noise, below which one more step leaves only noise

    def __init__(self, objective: Objective, rows: int, must_confirm: bool) -> None:
        self.rows, self.must_confirm = rows, must_confirm
        self.next = max(FIRST_LOOK, 20 * objective.size, objective.least_sample)
        self.ceiling, self.size = max(rows // 8, self.next), objective.size

    @property
    def pays(self) -> bool:
        return self.rows >= 8 * self.next

    def looks(self, prune: bool = True) -> Looks:
        if self.next >= self.rows:
            return Looks()
        return Looks(self.next, max(self.next, self.ceiling), stop_within=self.rows, await_winner=False)

    def distrusts(self, point: Point) -> bool:
        """Blocks of sorted or clustered rows are worth far fewer rows than they hold, and mislead a step."""
        if point.exact or point.noise <= point.value * max(0.01, 4 * self.size / point.rows):
            return False
        self.next = 8 * point.rows if 64 * point.rows < self.rows else self.rows
        return True

    def update(self, point: Point, decrement: float, goal: float) -> None:
        if point.exact:
            self.next = self.rows
            return
        # Noise falls as 1 / sample - 1 / rows. If a sample can reach the goal, one exact pass will confirm
        # it. Otherwise two exact passes are needed, and a larger sample would not save either.
        unit = max(point.noise, 1e-300) / (1 / point.rows - 1 / self.rows)
        enough = 1 / (goal / 8 / unit + 1 / self.rows)
        one_step_away = 0.1 * math.sqrt(goal * abs(point.value))  # Newton's method squares a relative gap
        useful = min(unit / max(one_step_away, goal), self.rows / 8)
        self.ceiling = int(enough if enough <= self.rows / 3 else useful)
        if decrement > self.SETTLED * point.noise:
            self.next = int(1.3 * point.rows)
        elif point.rows >= 0.6 * self.ceiling:
            self.next = self.rows if self.must_confirm or enough > self.rows / 3 else 2 * point.rows
        else:
            self.next = (
                self.GROWTH * point.rows if 2 * self.GROWTH * point.rows < self.ceiling else self.ceiling
            )
        if self.next > self.rows / 3:
            self.next = self.rows
