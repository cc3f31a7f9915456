"""How many candidates a pass can afford: s."""

import time

import glade
from glas.models.objective import Objective

from .options import DescentOptions

MOST = 32
CACHED_WEIGHTS = 30_000
PASS_OVERHEAD = 2e6  # CPU cycles
CLOCK_TOLERANCE = 1.25  # s doubles while that slows a row by no more than this
WORKING_VECTORS = 20  # model-sized vectors that descent needs, besides the workers' states and the history


def spare_memory(objective: Objective, workers: int, memory: int) -> float:
    """The bytes left for further candidates or a history. Refuses a model that cannot fit at all."""
    needed = 8 * objective.size * (WORKING_VECTORS + 2 * workers)
    if needed > memory:
        raise glade.InputError(
            f"training {objective.size:,} weights on {workers} workers needs {needed / 1e9:,.1f} GB, and "
            f"{memory / 1e9:,.1f} GB of memory is free; use fewer features or workers"
        )
    return 0.6 * (memory - needed)


class Sizing:
    """Chooses s, and how many of the s get gradients. The slides' method gives one to all."""

    def __init__(self, objective: Objective, options: DescentOptions, workers: int, spare: float) -> None:
        self.objective, self.choice, self.grades_all = objective, options.candidates, options.method == "bgd"
        each = 8 * objective.size * (workers + 3)
        self.fitting = 1 + int(spare / each)
        if isinstance(self.choice, int) and self.grades_all and self.choice > self.fitting:
            raise glade.InputError(
                f"{self.choice} candidates need {self.choice * each / 1e9:,.1f} GB for their gradients; "
                f'at most {self.fitting} fit in memory, or set candidates = "auto"'
            )
        self.clocked, self.pace, self.began = 1, {1: 0.0}, 0.0

    def choose(self, rows: int, other_cost: float, searching: bool) -> tuple[int, bool]:
        """s for a pass over `rows`, and whether all get gradients. `searching` means the step is in doubt."""
        objective, self.began = self.objective, time.perf_counter()
        loss_cost = objective.row_cost / 2 if objective.loss_cost is None else objective.loss_cost
        gradient_cost = objective.row_cost / 2 if objective.gradient_cost is None else objective.gradient_cost
        share = 3.0 if self.grades_all else 0.6 if searching else 0.08
        pass_cost = rows * objective.row_cost + PASS_OVERHEAD
        budget = share * (pass_cost + min(other_cost, pass_cost))
        graded = min(1 + budget / (rows * (loss_cost + gradient_cost) + 8 * objective.size), self.fitting)
        if self.choice != "auto":
            count = min(self.clocked, self.fitting) if self.choice == "clock" else int(self.choice)
            return count, self.grades_all or count <= graded
        if self.grades_all or graded >= 8:
            return _power_of_two(graded), True
        if not searching and not objective.smoothing and objective.size > CACHED_WEIGHTS:
            return 1, False  # a second candidate doubles the weights to fetch
        return _power_of_two(min(1 + budget / (rows * loss_cost + objective.size), 8)), False

    def update(self, rows: int) -> None:
        """The slides' rule: double s while the time for a row stays within a tolerance, else halve it."""
        if self.choice == "clock":
            count = self.clocked
            self.pace[count] = (time.perf_counter() - self.began) / rows
            keeps_up = count == 1 or self.pace[count] <= CLOCK_TOLERANCE * self.pace[count // 2]
            self.clocked = min(2 * count, MOST) if keeps_up else count // 2


def _power_of_two(limit: float) -> int:
    return 1 << (int(min(limit, MOST)).bit_length() - 1)
