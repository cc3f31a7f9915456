"""Any GLA's value as tables, for the terminal, the report and `output.table`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import glade
from glade.cli.config import Config
from glade.cli.export import fields_of, plain
from glade.cli.terminal import aligned
from glade.cli.text import show

if TYPE_CHECKING:
    import pyarrow as pa

Grid = list[list[str]]

MOST_COEFFICIENTS = 15


@dataclass(frozen=True)
class Answer:
    """One GLA's part of a result. An exact answer has no bounds."""

    title: str
    value: Any
    low: Any = None
    high: Any = None

    @property
    def has_bounds(self) -> bool:
        """Bounds of no width, as on the exact parts of an inexact result, are not worth showing."""
        return self.low is not None and not np.array_equal(self.low, self.high)

    def parts(self) -> "list[Answer] | None":
        """The named parts of the value, each with its own bounds."""
        fields = fields_of(self.value)
        if fields is None:
            return None
        lows, highs = (fields_of(bound) or {} for bound in (self.low, self.high))
        return [Answer(str(key), item, lows.get(key), highs.get(key)) for key, item in fields.items()]


def answers_of(config: Config, result: "glade.Result") -> list[Answer]:
    bounds = (None, None) if result.exact else (result.low, result.high)
    if not config.is_list:
        return [Answer(next(iter(config.glas)), result.value, *bounds)]
    lows, highs = (bound or [None] * len(config.glas) for bound in bounds)
    return [Answer(*one) for one in zip(config.glas, result.value, lows, highs, strict=True)]


def grids(answer: Answer, most_rows: int) -> Iterator[tuple[str, Grid]]:
    """The answer as captioned grids of text. A single value has an empty caption, and is its own row."""
    value = answer.value
    if isinstance(value, glade.Model):
        summary = value.summary()
        rows = [[key, show(item)] for key, item in summary.items() if not (item is None or is_records(item))]
        if answer.has_bounds:
            rows.append(["objective's bounds", f"{show(answer.low)} to {show(answer.high)}"])
        yield answer.title, rows
        for name, records in summary.items():
            if is_records(records):
                single = [{k: v for k, v in record.items() if not isinstance(v, list)} for record in records]
                yield from grids(Answer(name, single), most_rows)
        if largest := value.largest_coefficients(min(most_rows, MOST_COEFFICIENTS)):
            yield "largest coefficients", [[show(name), show(weight)] for name, weight in largest]
    elif (parts := answer.parts()) is not None and not _are_columns(parts):
        inner = [grid for part in parts[:most_rows] for grid in grids(part, most_rows)]
        rows = [row for caption, grid in inner if not caption for row in grid]
        yield answer.title, rows + _left_out(len(parts), most_rows)
        yield from ((f"{answer.title}: {caption}", grid) for caption, grid in inner if caption)
    elif parts or is_arrow(value) or is_records(value) or (isinstance(value, np.ndarray) and value.ndim):
        table = as_arrow(answer)
        head = table.slice(0, most_rows)
        cells = zip(*(map(show, column.to_pylist()) for column in head.columns), strict=True)
        rows = [list(map(show, table.column_names)), *map(list, cells)]
        yield answer.title, rows + _left_out(len(table), most_rows)
    else:
        bounds = [f"{show(answer.low)} to {show(answer.high)}"] if answer.has_bounds else []
        yield "", [[show(answer.title), show(value), *bounds]]


def _left_out(count: int, most_rows: int) -> Grid:
    return [[f"({count - most_rows:,} more)"]] if count > most_rows else []


def is_arrow(value: Any) -> bool:
    return hasattr(value, "column_names")


def is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def as_arrow(answer: Answer) -> "pa.Table":
    """A table stays as it is. An array has a row per item, a model one per coefficient, all else one row."""
    import pyarrow as pa

    value = answer.value
    if is_arrow(value):
        return value
    if is_records(value):
        return pa.Table.from_pylist(value)
    if isinstance(value, glade.Model):
        return value.to_arrow()
    columns = {}
    parts = answer.parts()
    for part in parts or [Answer("value", value, answer.low, answer.high)]:
        columns[part.title] = part.value
        if part.has_bounds:
            prefix = f"{part.title}_" if parts else ""
            columns |= {f"{prefix}low": part.low, f"{prefix}high": part.high}
    if _are_columns(parts) if parts else isinstance(value, np.ndarray) and value.ndim:
        rows = max(map(len, columns.values()))  # a histogram has one more edge than counts
        return pa.table(
            {name: _column(items.tolist() + [None] * (rows - len(items))) for name, items in columns.items()}
        )
    return pa.table({name: _column([item]) for name, item in columns.items()})


def _are_columns(parts: list[Answer]) -> bool:
    return bool(parts) and all(isinstance(part.value, np.ndarray) and part.value.ndim == 1 for part in parts)


def _column(items: list[Any]) -> "pa.Array":
    import pyarrow as pa

    from glade.storage.arrow import to_arrow

    if set(map(type, items)) in ({float}, {int}) and (numbers := np.array(items)).dtype == type(items[0]):
        return to_arrow(numbers)
    try:
        return pa.array(items)
    except (pa.ArrowException, OverflowError):
        try:
            return pa.array(plain(items))
        except (pa.ArrowException, OverflowError):  # mixed types, or integers past 64 bits
            return pa.array(map(str, plain(items)), pa.string())


def stacked(answers: list[Answer]) -> "pa.Table":
    """Several answers in one table, with a `gla` column to tell them apart."""
    import pyarrow as pa

    tables = [as_arrow(answer) for answer in answers]
    if len(tables) == 1:
        return tables[0]
    tables = [
        t.add_column(0, "gla", pa.repeat(a.title, len(t))) for a, t in zip(answers, tables, strict=True)
    ]
    for name in {name for table in tables for name in table.column_names}:
        try:
            schemas = [table.select([name]).schema for table in tables if name in table.column_names]
            pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException:  # it holds numbers for one GLA, and text or lists for another
            tables = [_with_text(table, name) if name in table.column_names else table for table in tables]
    return pa.concat_tables(tables, promote_options="permissive")


def _with_text(table: "pa.Table", name: str) -> "pa.Table":
    import pyarrow as pa

    texts = [item if isinstance(item, str | None) else json.dumps(item) for item in plain(table[name])]
    return table.set_column(table.column_names.index(name), name, pa.array(texts, pa.string()))


def describe_run(result: "glade.Result") -> str:
    passes = result.rows_read / result.rows if result.rows else 1
    extent = f"{100 * passes:.3g}% of" if passes <= 1 else f"{passes:.1f} passes over"
    kind = "exact" if result.exact else "estimate"
    return f"{kind}, from {extent} {result.rows:,} rows in {result.seconds:.2f} s"


def as_text(answers: list[Answer], most_rows: int) -> str:
    every = [grid for answer in answers for grid in grids(answer, most_rows)]
    singles = [row for caption, grid in every if not caption for row in grid]
    blocks = [f"{show(caption)}\n{aligned(grid, indent=2)}".rstrip() for caption, grid in every if caption]
    return "\n\n".join(filter(None, [aligned(singles), *blocks]))
