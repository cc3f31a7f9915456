"""A run in progress: a live view on a terminal, and a line now and then in a pipe."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import glade
from glade.cli.config import Config
from glade.cli.results import answers_of, as_text
from glade.cli.terminal import aligned, log
from glade.cli.text import show

SECONDS_BETWEEN_LOG_LINES = 10
LIVE_ROWS, RECENT_REPORTS, BAR_WIDTH = 8, 6, 30

Watcher = Callable[["glade.Result"], None]


def watching(config: Config) -> AbstractContextManager[Watcher]:
    """A context manager for a function to call with each partial result."""
    return _live(config) if is_live() else _logged()


def is_live() -> bool:
    return sys.stderr.isatty() and log.isEnabledFor(logging.INFO)


@contextmanager
def _logged() -> Iterator[Watcher]:
    due = SECONDS_BETWEEN_LOG_LINES

    def watch(result: "glade.Result") -> None:
        nonlocal due
        if result.seconds >= due and result.history:
            due = int(result.seconds) + SECONDS_BETWEEN_LOG_LINES
            log.info("%.0f s: %s", result.seconds, ", ".join(_describe(result.history[-1], result.rows)))

    yield watch


@contextmanager
def _live(config: Config) -> Iterator[Watcher]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.spinner import Spinner
    from rich.text import Text

    began, spinner = time.monotonic(), Spinner("dots")
    latest: list[glade.Result] = []

    def render() -> Group:
        spinner.update(
            text=Text(f"{time.monotonic() - began:.1f} s   Ctrl-C keeps the best answer so far", "dim")
        )
        if not latest:
            return Group(spinner)
        result = latest[0]
        recent = aligned(_describe(record, result.rows) for record in result.history[-RECENT_REPORTS:])
        lines = Text(recent, no_wrap=True)
        if any("objective" in record for record in result.history[-1:]):
            return Group(spinner, lines)
        answers = Text(as_text(answers_of(config, result), LIVE_ROWS), "bold", no_wrap=True)
        bar = ProgressBar(result.rows, result.rows_read, width=2 * BAR_WIDTH)
        return Group(spinner, bar, Text(), lines, Text(), answers)

    def watch(result: "glade.Result") -> None:
        latest[:] = [result]

    console = Console(stderr=True)
    with Live(
        console=console, get_renderable=render, refresh_per_second=8, transient=True, redirect_stdout=False
    ):
        yield watch


def _describe(record: dict[str, Any], rows: int) -> list[str]:
    passes = record["rows_read"] / max(rows, 1)
    cells = [f"{passes:.2%} read" if passes < 1 else f"{passes:.1f} passes"]
    if "iteration" in record:
        cells.insert(0, f"iteration {record['iteration']}")
    if record.get("objective") is not None:
        cells.append(f"objective {show(record['objective'])}")
    if record.get("gap") is not None:
        cells.append(f"gap {record['gap']:.1e}")
    if candidates := record.get("candidates"):
        dropped = sum(candidate.get("dropped_at") is not None for candidate in candidates)
        cells.append(f"{len(candidates)} candidates, {dropped} dropped")
    if "relative_error" in record:
        cells.append(_describe_error(record["relative_error"]))
    return cells


def _describe_error(error: float | None) -> str:
    if error is None or not error < 1e6:
        return "no bounds yet"
    reach = round(BAR_WIDTH * min(max(1 + math.log10(error or 1e-9) / 5, 0), 1) / 2)  # five decades wide
    interval = f"[{'-' * reach}o{'-' * reach}]".center(BAR_WIDTH + 3)
    return f"{interval} within {100 * error:.2g}%" if is_live() else f"within {100 * error:.2g}%"
