"""`output.report`: one page on how a run got to its answer."""

import math
import numbers
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import glade
from glade.cli.config import Config
from glade.cli.results import Answer, answers_of, describe_run, grids, is_arrow, is_records
from glade.cli.text import show
from glade.report.page import Page, literal

MOST_ROWS, MOST_PLOTS, MOST_COEFFICIENTS, LONGEST_LABEL = 50, 6, 20, 40
BLUE, ORANGE = "#2b6cb0", "#d9822b"

Record = dict[str, Any]


def plottable(answers: list[Answer]) -> list[Answer]:
    """The first few single numbers in the answers, to follow from one estimate to the next."""
    return list(islice((number for answer in answers for number in _numbers(answer)), 4 * MOST_PLOTS))


def _numbers(answer: Answer) -> Iterator[Answer]:
    value = answer.value
    if isinstance(value, numbers.Real):
        yield answer
    elif is_arrow(value) and "value" in value.column_names:
        for row in value.slice(0, MOST_PLOTS).to_pylist():
            number, low, high = (row.pop(name, None) for name in ("value", "low", "high"))
            yield from _numbers(Answer(f"{answer.title} ({show(row)})", number, low, high))
    elif isinstance(value, np.ndarray) and value.ndim == 1 and answer.low is not None:
        for at in range(min(len(value), MOST_PLOTS)):
            yield Answer(f"{answer.title} [{at}]", value[at], answer.low[at], answer.high[at])
    elif not isinstance(value, glade.Model):
        for part in answer.parts() or []:
            yield from _numbers(Answer(f"{answer.title}: {part.title}", part.value, part.low, part.high))


def write_report(
    config: Config, result: "glade.Result", trail: list[tuple[int, list[Answer]]], path: Path
) -> None:
    page = Page(f"GLADE: {config.path.name}")
    page.paragraph(f"{', '.join(Path(source).name for source in config.sources)}: {describe_run(result)}.")
    for note in [*result.notes, *["The run was interrupted."] * result.interrupted]:
        page.paragraph(note, warning=True)
    for answer in answers_of(config, result):
        page.heading(show(answer.title))
        if isinstance(answer.value, glade.Model):
            _add_model(page, answer)
            continue
        for caption, grid in grids(answer, MOST_ROWS):
            if caption not in ("", answer.title):
                page.heading(show(caption), level=3)
            page.table([], grid)
    _add_bounds(page, trail, result.rows)
    descents = defaultdict(list)
    for record in result.history:
        if _is_finite(record.get("objective")):
            descents[record.get("gla")].append(record)
    for name, records in descents.items():
        page.heading("Training" + f" ({name})" * (len(descents) > 1))
        _add_descent(page, records, result.rows)
    page.save(path)


def _add_model(page: Page, answer: Answer) -> None:
    model = answer.value
    if not model.converged:
        page.paragraph(f"Training has not converged: {model.reason}.", warning=True)
    page.table([], next(grids(answer, MOST_ROWS))[1])
    if largest := model.largest_coefficients(MOST_COEFFICIENTS):
        names, values = zip(*reversed(largest), strict=True)
        height = 1 + 0.22 * len(names)
        with page.plot("The largest coefficients", x="coefficient", y="", height=height) as axes:
            axes.barh(range(len(names)), values, color=[BLUE if value > 0 else ORANGE for value in values])
            axes.set_yticks(range(len(names)), [literal(show(name)[:LONGEST_LABEL]) for name in names])
        page.table(["name", "coefficient"], [[show(name), show(value)] for name, value in largest])
    for name, records in model.summary().items():
        if is_records(records):
            page.heading(name.capitalize(), level=3)
            if name == "validation":
                _add_validation(page, records)
            keys = list(records[0])
            page.table(keys, [[show(record.get(key)) for key in keys] for record in records])


def _add_validation(page: Page, grid: list[Record]) -> None:
    """Held-out loss against the penalty that has more values, with a line for each value of the other."""
    other, varied = sorted(("l1", "l2"), key=lambda name: len({point.get(name) for point in grid}))
    lines = defaultdict(list)
    for point in sorted(grid, key=lambda point: point[varied]):
        if _is_finite(point["loss"]):
            lines[point.get(other)].append(point)
    with page.plot("Validation curves, with standard errors", x=varied, y="held-out loss") as axes:
        smallest = min((point[varied] for point in grid if point[varied] > 0), default=1)
        has_zero = any(point[varied] == 0 for point in grid)
        axes.set_xscale("symlog", linthresh=smallest) if has_zero else axes.set_xscale("log")
        for value, points in lines.items():
            x, loss, error = ([point.get(key) or 0 for point in points] for key in (varied, "loss", "error"))
            axes.errorbar(
                x, loss, error, marker="o", capsize=3, label=f"{other} = {show(value)}" * (len(lines) > 1)
            )
        if pruned := [(p[varied], p["loss"]) for points in lines.values() for p in points if p.get("pruned")]:
            axes.plot(*zip(*pruned, strict=True), "kx", markersize=10, label="pruned", zorder=3)


def _add_descent(page: Page, records: list[Record], rows: int) -> None:
    loss = [(record["seconds"], record["objective"]) for record in records]
    page.lines("Loss against time", {"objective": loss}, x="seconds", y="objective")
    final = records[-1]["objective"]
    distance = [(seconds, abs(value / final - 1)) for seconds, value in loss if final and value != final]
    if len(distance) > 1:
        caption = "Distance from the final objective (early objectives may be estimates from samples)"
        page.lines(caption, {"gap": distance}, x="seconds", y="relative distance", log="y")
    _add_candidates(page, records, rows)
    shown = records if len(records) <= MOST_ROWS else records[: MOST_ROWS // 2] + records[-MOST_ROWS // 2 :]
    page.table(
        ["iteration", "seconds", "rows read", "objective", "candidates", "dropped"],
        [
            [
                show(record.get("iteration")),
                f"{record['seconds']:.3f}",
                f"{record.get('rows', record['rows_read']):,}",
                show(record["objective"]),
                str(len(record.get("candidates") or [])),
                str(sum(map(_was_dropped, record.get("candidates") or []))),
            ]
            for record in shown
        ],
    )


def _add_candidates(page: Page, records: list[Record], rows: int) -> None:
    dropped, kept, winners = [], [], []
    for iteration, record in enumerate(records):  # counted through, since a refit starts again from 0
        candidates = [one for one in record.get("candidates") or [] if (one.get("step") or 0) > 0]
        dropped += [
            (iteration, c["step"], max(c["dropped_at"], 1) / rows) for c in candidates if _was_dropped(c)
        ]
        survivors = [one for one in candidates if not _was_dropped(one) and _is_finite(one.get("loss"))]
        kept += [(iteration, one["step"]) for one in survivors]
        if survivors:
            winners.append((iteration, min(survivors, key=lambda one: one["loss"])["step"]))
    if not dropped and not kept:
        return
    caption = "Each iteration's candidates, and where they were pruned"
    with page.plot(caption, x="iteration", y="step size", log="y") as axes:
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        if dropped:
            x, y, share = zip(*dropped, strict=True)
            marks = axes.scatter(
                x, y, c=share, norm="log", marker="x", s=16, label="pruned", rasterized=len(x) > 2000
            )
            axes.figure.colorbar(marks, label="share of the rows read when pruned")
        if kept:
            axes.plot(*zip(*kept, strict=True), ".", color="#999", label="kept", rasterized=len(kept) > 2000)
            axes.plot(*zip(*winners, strict=True), "o-", color=ORANGE, markersize=5, label="winner")


def _add_bounds(page: Page, trail: list[tuple[int, list[Answer]]], rows: int) -> None:
    series = defaultdict(list)
    for rows_read, answers in trail:
        for answer in answers:
            bounds = (
                [answer.value] * 2 if rows_read == rows and answer.low is None else [answer.low, answer.high]
            )
            if all(map(_is_finite, [answer.value, *bounds])):
                series[answer.title].append((rows_read, answer.value, *bounds))
    tightening = [(title, points) for title, points in series.items() if len(points) > 1][:MOST_PLOTS]
    if tightening:
        page.heading("The bounds as the scan went on")
    for title, points in tightening:
        x, value, low, high = zip(*points, strict=True)
        with page.plot(show(title), x="rows read", y="estimate", log="x", height=2.6) as axes:
            axes.fill_between(x, low, high, color=BLUE, alpha=0.2, linewidth=0)
            axes.plot(x, value, ".-", color=BLUE)


def _was_dropped(candidate: Record) -> bool:
    return candidate.get("dropped_at") is not None


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and math.isfinite(value)
