"""What a case is given: sizes, a scratch folder, and three ways to report (compare, record, plot)."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from bench.contest import Contender, Contest, Entry, fastest_rival

T = TypeVar("T")
Case = Callable[["Bench"], None]

CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    """Register a case under its function's name. The docstring's first line describes it."""
    if function.__name__ in CASES:
        raise ValueError(f"two cases are named {function.__name__}")
    CASES[function.__name__] = function
    return function


class Skip(Exception):
    """Raised by a case that cannot run here, with the reason."""


@dataclass
class Bench:
    quick: bool
    folder: Path  # scratch, removed after the case
    emit: Callable[[dict[str, Any]], None]
    repeats: int = 3
    own_data: Path | None = None
    own_label: str = "label"
    patience: float = 120
    peers: str = ""  # a regular expression; peers whose names lack it are left out

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def public(self, name: str) -> Path:
        """A public data file, such as "libsvm/a9a.gz". The case is skipped where it is absent."""
        default = Path(__file__).parents[2] / "shared" / "data"
        path = Path(os.environ.get("GLADE_TEST_DATA", default), name)
        if not path.exists():
            raise Skip(f"{name} is absent; point GLADE_TEST_DATA at the public data sets")
        return path

    def compare(
        self,
        title: str,
        contenders: Mapping[str, Contender | Callable[[], Any]],
        *,
        score: Callable[[Any], float] | None = None,
        accept: Callable[[float], bool] | None = None,
        score_name: str = "score",
        target: float | None = None,
        repeats: int | None = None,
        patience: float = math.inf,
    ) -> dict[str, Any]:
        """Time the contenders in turn, ours first. Returns the finding, with `speedup` and `medians`.

        `score` judges every output off the clock, and a contender counts only if `accept(score)`.
        `target` is the least speed-up wanted over the fastest peer: 0.5 means "at most twice as slow".
        A peer that is still inaccurate after `patience` seconds is given up, which bounds the ratio.
        """
        named = {name: c if isinstance(c, Contender) else Contender(c) for name, c in contenders.items()}
        named = {name: c for name, c in named.items() if Entry(name).ours or re.search(self.peers, name)}
        entries = Contest(score, accept, repeats or self.repeats, min(patience, self.patience)).hold(named)
        ours, rival = entries[0], fastest_rival(entries)
        ratio = rival.median / ours.median if rival and rival.median and ours.median else None
        ratio = ratio if ours.status == "ok" else None
        finding = {
            "kind": "comparison",
            "title": title,
            "score_name": score_name,
            "entries": [asdict(entry) | {"ours": entry.ours} for entry in entries],
            "medians": {entry.name: entry.median for entry in entries},
            "speedup": ratio,
            "rival": rival and rival.name,
            "is_lower_bound": bool(rival and rival.status == "given up"),
            "target": target,
            "met": None if target is None or ratio is None or self.quick else ratio >= target,
        }
        self.emit(finding)
        return finding

    def record(
        self,
        title: str,
        value: float,
        unit: str = "",
        *,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        """Report one figure, and its target if it has one. Targets are judged only at full size."""
        within = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
        met = None if self.quick or (at_most is None and at_least is None) else bool(within)
        limits = {"at_most": at_most, "at_least": at_least}
        self.emit(
            {"kind": "figure", "title": title, "value": float(value), "unit": unit, "met": met} | limits
        )

    def plot(
        self, title: str, lines: Mapping[str, Iterable[tuple[float, float]]], *, x: str, y: str, log: str = ""
    ) -> None:
        """Report named lines of (x, y) points. `log` names the logarithmic axes: "x", "y" or "xy"."""
        points = {name: [[float(a), float(b)] for a, b in line] for name, line in lines.items()}
        self.emit({"kind": "plot", "title": title, "lines": points, "x": x, "y": y, "log": log})
