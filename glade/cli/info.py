"""`glade info`."""

from pathlib import Path
from typing import Any

import numpy as np

import glade
from glade.cli.export import print_json
from glade.cli.results import MOST_COEFFICIENTS, Answer, as_text
from glade.cli.terminal import aligned, log
from glade.cli.text import show, size
from glade.errors import InputError

COMMONEST = 3
SHARED_FACTS = ["name", "type", "missing", "minimum", "maximum", "mean", "deviation"]


def show_info(path: Path, verify: bool, as_json: bool) -> None:
    if path.is_file() and _is_model(path):
        _show_model(path, as_json)  # loading checks the archive's checksums
    else:
        _show_table(path, verify, as_json)


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".npz" or file.read(4) == b"PK\x03\x04"


def _show_model(path: Path, as_json: bool) -> None:
    model = glade.load_model(path)
    if as_json:
        largest = [
            {"name": name, "value": value} for name, value in model.largest_coefficients(MOST_COEFFICIENTS)
        ]
        print_json(model.summary() | {"largest_coefficients": largest})
    else:
        print(as_text([Answer(str(path), model)], MOST_COEFFICIENTS))


def _show_table(path: Path, verify: bool, as_json: bool) -> None:
    if verify and path.is_file():
        raise InputError(f"{path} is not a table folder, so it has no checksums")
    table = glade.as_table(path)
    if verify:
        glade.verify_table(table)
        log.info("every checksum matches")
    columns = [_facts(column) for column in table.columns.values()]
    if as_json:
        print_json(
            {"rows": table.rows, "bytes": table.nbytes, "shuffled": table.shuffled, "columns": columns}
        )
        return
    order = "random" if table.shuffled else "source"
    print(
        f"{show(path)}: {table.rows:,} rows, {len(columns):,} columns, {size(table.nbytes)}, in {order} order"
    )
    rows = [[*(_cell(facts.pop(key, None)) for key in SHARED_FACTS), show(facts)] for facts in columns]
    print(aligned([[*SHARED_FACTS, ""], *rows]))


def _cell(value: Any) -> str:
    return "" if value is None else show(value)


def _facts(column: Any) -> dict[str, Any]:
    stats = column.stats
    facts = {"name": column.name, "type": column.type, "missing": stats.missing}
    if isinstance(column, glade.DenseColumn | glade.SparseColumn):
        if stats.summary.size and len(column):
            _, _, minimum, maximum, nonzeros = stats.summary
            facts |= {"minimum": np.fmin.reduce(minimum), "maximum": np.fmax.reduce(maximum)}
            facts |= {"nonzeros per row": round(nonzeros.sum() / len(column), 1)}
        return facts | {"width": column.width, "values": column.values.dtype.name}
    if isinstance(column, glade.SequenceColumn):
        column = column.items
        facts |= {"type": f"sequence of {column.type}", "items": len(column)}
    if column.type == "text":
        commonest = [column.dictionary[code] for code in np.argsort(-stats.counts)[:COMMONEST]]
        return facts | {"distinct": len(column.dictionary), "commonest": commonest}
    facts |= {"minimum": stats.minimum, "maximum": stats.maximum}
    if column.type not in ("date", "timestamp") and stats.mean is not None:
        facts |= {"mean": stats.mean, "deviation": stats.variance**0.5}
    return facts
