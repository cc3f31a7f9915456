"""Timing contenders against each other: in turn, repeatedly, and scored while the clock is stopped."""

import bisect
import contextlib
import copy
import gc
import importlib.metadata
import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bench.machine import PeakMemory

SLOW_SECONDS = 5.0  # a peer whose first call takes this long is not run again


@dataclass(frozen=True)
class Contender:
    """One way to do the job. A bare function stands for `Contender(function)`.

    A name that starts with "glade" marks one of ours; the others are peers.
    """

    run: Callable[..., Any]  # on the clock; returns what `score` judges
    needs: str | None = None  # the distribution to install, such as "scikit-learn"; import it inside `run`
    before: Callable[[], Any] | None = None  # off the clock, before every call: evict a cache, drop a table
    efforts: Sequence[Any] | None = None  # rising arguments for `run`; the first that is accepted is timed
    once: bool = False  # the first call is the only one: for cold starts and long runs


@dataclass(frozen=True)
class Timed:
    """Returned by a contender that keeps its own clock, such as one stopped at a point in its history."""

    seconds: float
    output: Any = None


@dataclass
class Entry:
    """What was measured of one contender."""

    name: str
    status: str = "ok"  # or "missing", "failed", "inaccurate", "given up"
    detail: str = ""
    version: str | None = None
    first_seconds: float | None = None  # with imports and compiling
    seconds: list[float] = field(default_factory=list)
    median: float | None = None
    score: float | None = None
    peak_bytes: int | None = None

    @property
    def ours(self) -> bool:
        return self.name.lower().startswith("glade")


@dataclass
class Contest:
    score: Callable[[Any], float] | None
    accept: Callable[[float], bool] | None
    repeats: int
    patience: float  # seconds; a peer that is still inaccurate after a run this long is given up

    def hold(self, contenders: Mapping[str, Contender]) -> list[Entry]:
        entries: list[Entry] = []
        repeated = []
        for name, contender in contenders.items():
            entry = Entry(name)
            run = self._qualify(entry, contender, entries)
            entries.append(entry)
            if run and not contender.once and (entry.ours or sum(entry.seconds) < SLOW_SECONDS):
                repeated.append((entry, contender, run))
        for entry, _, _ in repeated:
            entry.seconds.clear()
        for _ in range(self.repeats):
            for entry, contender, run in repeated:
                if entry.status == "ok":
                    self._call(entry, contender, run)
                    if entry.status == "inaccurate" and not entry.ours:  # it still bounds the ratio
                        entry.status, entry.detail = "given up", f"{entry.detail}, accurate only at times"
        for entry in entries:
            entry.median = statistics.median(entry.seconds) if entry.seconds else None
        return entries

    def _qualify(self, entry: Entry, contender: Contender, earlier: list[Entry]) -> Callable[[], Any] | None:
        """Make the first calls, which warm up, measure memory and find the least effort that is accepted."""
        try:
            entry.version = importlib.metadata.version(contender.needs) if contender.needs else None
        except importlib.metadata.PackageNotFoundError:
            entry.status, entry.detail = "missing", f"{contender.needs} is not installed"
            return None
        if not contender.efforts:
            self._first_call(entry, contender, contender.run)
            return contender.run if entry.status == "ok" else None
        rivals = [other.seconds[0] for other in earlier if other.status == "ok" and not other.ours]
        bar = math.inf if entry.ours else min([*rivals, self.patience])
        efforts, too_little, step = contender.efforts, -1, 0
        enough: tuple[int, Entry] | None = None
        while step < (enough[0] if enough else len(efforts)) and step > too_little:
            entry.detail = f"effort {efforts[step]}"
            self._first_call(entry, contender, partial(contender.run, efforts[step]))
            if entry.status == "failed":
                break
            if entry.status == "ok":
                enough = step, copy.deepcopy(entry)
            elif entry.seconds[0] > bar:
                entry.status = "given up"
                entry.detail += ", and already slower than another peer" * (bar in rivals)
                return None
            else:
                too_little = step
            step = (
                (too_little + enough[0]) // 2
                if enough
                else _next_step(efforts, step, bar / entry.seconds[0] if rivals else math.inf)
            )
        if enough is None:
            return None
        vars(entry).update(vars(enough[1]))
        return partial(contender.run, efforts[enough[0]])

    def _first_call(self, entry: Entry, contender: Contender, run: Callable[[], Any]) -> None:
        entry.seconds.clear()
        modules = len(sys.modules)
        memory = PeakMemory()
        self._call(entry, contender, run, memory)
        if entry.status != "failed":
            entry.first_seconds, entry.peak_bytes = entry.seconds[0], memory.growth
            if len(sys.modules) > modules + 20 and not (entry.ours or contender.once):
                entry.seconds.clear()  # that time was partly spent on imports
                self._call(entry, contender, run)

    def _call(
        self, entry: Entry, contender: Contender, run: Callable[[], Any], memory: PeakMemory | None = None
    ) -> None:
        try:
            if contender.before:
                contender.before()
            gc.collect()
            with memory or contextlib.nullcontext():
                started = time.perf_counter()
                output = run()
                seconds = time.perf_counter() - started
        except Exception as error:  # one broken contender must not cost the others' figures
            entry.status, entry.detail = "failed", f"{type(error).__name__}: {error}"
            return
        if isinstance(output, Timed):
            seconds, output = output.seconds, output.output
        entry.seconds.append(seconds)
        if self.score:
            entry.score = float(self.score(output))
            entry.status = "ok" if self.accept is None or self.accept(entry.score) else "inaccurate"


def _next_step(efforts: Sequence[Any], step: int, time_to_spare: float) -> int:
    """Long ladders are climbed in strides, and bisected afterwards. Iterations aim at the time to beat."""
    if len(efforts) <= 8:
        return step + 1
    if not isinstance(efforts[step], int):
        return min(step + 2, len(efforts) - 1)
    growth = 2 if math.isinf(time_to_spare) else min(6, 1.25 * time_to_spare)
    return min(max(step + 1, bisect.bisect_left(efforts, efforts[step] * growth)), len(efforts) - 1)


def fastest_rival(entries: Sequence[Entry]) -> Entry | None:
    """The quickest peer that was accepted or given up. One that was given up needs longer than it shows.

    Where all contenders are ours, the first is compared with the others.
    """
    others = entries[1:]
    rivals = [entry for entry in others if not entry.ours] or others
    timed = [entry for entry in rivals if entry.status in ("ok", "given up") and entry.median]
    return min(timed, key=lambda entry: entry.median or 0, default=None)
