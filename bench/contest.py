"""Timing contenders against each other: in turn, repeatedly, and scored while the clock is stopped."""

import gc
import importlib.metadata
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
    status: str = "ok"  # or "missing", "failed", "inaccurate"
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

    def hold(self, contenders: Mapping[str, Contender]) -> list[Entry]:
        entries: list[Entry] = []
        repeated = []
        for name, contender in contenders.items():
            entry = Entry(name)
            run = self._qualify(entry, contender, entries)
            entries.append(entry)
            if run and not contender.once and (entry.ours or sum(entry.seconds) < SLOW_SECONDS):
                entry.seconds.clear()
                repeated.append((entry, contender, run))
        for _ in range(self.repeats):
            for entry, contender, run in repeated:
                if entry.status == "ok":
                    self._call(entry, contender, run)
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
        peer_seconds = [
            other.first_seconds or 0 for other in earlier if other.status == "ok" and not other.ours
        ]
        for step, effort in enumerate(contender.efforts or [None]):
            run = partial(contender.run, effort) if contender.efforts else contender.run
            entry.seconds.clear()
            entry.detail = f"effort {effort}" if contender.efforts else ""
            modules = len(sys.modules)
            with PeakMemory() as memory:
                self._call(entry, contender, run)
            if entry.status == "failed":
                return None
            entry.first_seconds, entry.peak_bytes = entry.seconds[0], memory.growth
            if entry.status == "ok":
                spent_on_imports = len(sys.modules) > modules + 20
                if (
                    spent_on_imports
                    and entry.seconds[0] >= SLOW_SECONDS
                    and not (entry.ours or contender.once)
                ):
                    entry.seconds.clear()
                    self._call(entry, contender, run)
                return run
            # The first step also pays for imports, so it says too little about the peer's speed.
            if step and not entry.ours and peer_seconds and entry.seconds[0] > min(peer_seconds):
                entry.detail += ", and already slower than another peer"
                break
        return None

    def _call(self, entry: Entry, contender: Contender, run: Callable[[], Any]) -> None:
        try:
            if contender.before:
                contender.before()
            gc.collect()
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


def speedup(entries: Sequence[Entry]) -> tuple[float | None, str | None]:
    """The fastest accepted peer's time over the first contender's, and that peer's name.

    Where all contenders are ours, the first is compared with the others.
    """
    subject, *others = entries
    rivals = [entry for entry in others if not entry.ours] or others
    finishers = [(entry.median, entry.name) for entry in rivals if entry.status == "ok" and entry.median]
    if subject.status != "ok" or not subject.median or not finishers:
        return None, None
    seconds, name = min(finishers)
    return seconds / subject.median, name
