"""The benchmark harness. `python -m bench --list` shows the cases, which live in bench/cases."""

from bench.contest import Contender, Timed
from bench.session import Bench, Skip, case

__all__ = ["Bench", "Contender", "Skip", "Timed", "case"]
