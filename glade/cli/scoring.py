"""`glade predict`, `glade recommend` and `glade evaluate`."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import glade
from glade.cli.data import checked_flags, input_files
from glade.cli.export import TABLE_ENDINGS, check_destination, print_json, write_csv, write_table_file
from glade.cli.results import Answer, as_text
from glade.cli.terminal import log
from glade.cli.text import printable


def predict(model_path: Path, data: str, output: Path | None, **flags: Any) -> None:
    if output:
        check_destination(output, [model_path, *input_files([data])], TABLE_ENDINGS)
    _write(glade.load_model(model_path).predict_batches(data, **checked_flags(flags)), "predictions", output)


def recommend(
    model_path: Path, users: list[str] | None, n: int, exclude: str | None, output: Path | None
) -> None:
    if output:
        check_destination(output, [model_path, *input_files([exclude] if exclude else [])], TABLE_ENDINGS)
    model = glade.load_model(model_path)
    if not hasattr(model, "recommend_batches"):
        raise glade.InputError(f"{model_path} is a {model.kind} model, and only a factorization recommends")
    _write(model.recommend_batches(users, n, exclude), "recommendations", output)


def _write(pieces: Iterable[Any], what: str, output: Path | None) -> None:
    if output:
        log.info("wrote %s %s to %s", f"{write_table_file(pieces, output):,}", what, output)
    elif sys.stdout.isatty():
        text = io.BytesIO()
        write_csv(pieces, text)
        print(*map(printable, text.getvalue().decode().splitlines()), sep="\n")
    else:
        write_csv(pieces, sys.stdout.buffer)


def evaluate(model_path: Path, data: str, as_json: bool, **flags: Any) -> None:
    metrics = glade.load_model(model_path).evaluate(data, **checked_flags(flags))
    if as_json:
        print_json(metrics)
    else:
        print(as_text([Answer(name, value) for name, value in metrics.items()], sys.maxsize))
