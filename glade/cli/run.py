"""`glade run`."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import glade
from glade.cache import cache_folder
from glade.cli.config import Config, read_config
from glade.cli.data import data_argument, input_files, open_data
from glade.cli.export import TABLE_ENDINGS, check_destination, print_json, write_table_file
from glade.cli.progress import is_live, watching
from glade.cli.results import Answer, answers_of, as_text, describe_run, stacked
from glade.cli.terminal import log
from glade.cli.text import printable
from glade.errors import InputError

ROWS_ON_A_TERMINAL = 40
ENGINE_OPTIONS = ("workers", "cluster")
JSON_FIELDS = ("value", "low", "high", "exact", "rows", "rows_read", "seconds", "notes", "interrupted")


def run_config(path: Path, overrides: Sequence[str], resume: bool, as_json: bool) -> None:
    config = read_config(path, overrides)
    _check_outputs(config)
    place = {name: config.run_options.get(name) for name in ENGINE_OPTIONS}
    trail: list[tuple[int, list[Answer]]] = []
    with glade.Engine(**place) as engine:
        engine.start_early(config.gla)
        if place["cluster"] and not config.data_options:
            data: Any = data_argument(config.sources)  # the tables may lie only on the workers' disks
        else:
            data = open_data(config.sources, config.data_options, config.gla, config.run_options)
        result = _follow(config, _results(engine, config, data, resume), trail)
    answers = answers_of(config, result)
    try:
        _save(config, result, answers, trail)
    finally:  # an output that cannot be written must not cost the answer too
        _print(config, result, answers, as_json)
    if result.interrupted:
        raise KeyboardInterrupt


def _check_outputs(config: Config) -> None:
    # A model that training starts from may be replaced by its successor.
    others = [str(path) for path in config.gla_files if path.suffix != ".npz"]
    output, inputs = config.output, [config.path, *input_files([*config.sources, *others])]
    wanted = [(output.model, ()), (output.table, TABLE_ENDINGS), (output.report, (".html", ".htm"))]
    paths = [path.resolve() for path, _ in wanted if path]
    if len(set(paths)) < len(paths):
        raise InputError("two outputs have the same file name")
    for path, endings in wanted:
        if path:
            check_destination(path, inputs, endings)
    if output.report and not all(map(importlib.util.find_spec, ("jinja2", "matplotlib"))):
        raise InputError("output.report needs the report extra: pip install jinja2 matplotlib")


def _follow(
    config: Config, results: Iterator["glade.Result"], trail: list[tuple[int, list[Answer]]]
) -> "glade.Result":
    """The last result of the run, or the best one before Ctrl-C. `trail` gathers what the report plots."""
    result = None
    try:
        with watching(config) as watch:
            for result in results:
                watch(result)
                if config.output.report:
                    from glade.cli.report import plottable

                    trail.append((result.rows_read, plottable(answers_of(config, result))))
    except KeyboardInterrupt as interruption:
        result = getattr(interruption, "result", None) or result
        if result is None:
            raise
        return replace(result, interrupted=True)
    assert result is not None
    return result


def _results(engine: "glade.Engine", config: Config, data: Any, resume: bool) -> Iterator["glade.Result"]:
    options = {name: value for name, value in config.run_options.items() if name not in ENGINE_OPTIONS}
    options |= {"checkpoint": _checkpoint_of(config, resume), "resume": resume}
    # Estimates for many groups slow a scan, so they are made only where someone will see them.
    if config.is_grouped and not (is_live() or config.output.report):
        yield engine.run(config.gla, data, **options)
    else:
        yield from engine.stream(config.gla, data, **options)


def _checkpoint_of(config: Config, resume: bool) -> Path | None:
    name = hashlib.sha256(os.fsencode(config.path.resolve())).hexdigest()[:24]
    try:
        return cache_folder("checkpoints") / name
    except OSError as error:
        if resume:
            raise
        log.warning("this run cannot be resumed, since the cache is not writable: %s", error)
        return None


def _save(
    config: Config, result: "glade.Result", answers: list[Answer], trail: list[tuple[int, list[Answer]]]
) -> None:
    output = config.output
    if output.table:
        write_table_file([stacked(answers)], output.table)
        log.info("wrote %s", output.table)
    if output.model:
        _save_models(answers, output.model)
    if output.report:
        from glade.cli.report import write_report

        write_report(config, result, trail, output.report)
        log.info("wrote %s", output.report)


def _save_models(answers: list[Answer], path: Path) -> None:
    """Several models take their [[gla]] table's number: model.1.npz, model.2.npz."""
    models = {n: answer.value for n, answer in enumerate(answers, 1) if isinstance(answer.value, glade.Model)}
    if not models:
        raise InputError("output.model is set, but the result is not a model; output.table saves any result")
    for number, model in models.items():
        target = path.with_stem(f"{path.stem}.{number}") if len(models) > 1 else path
        model.save(target)
        log.info("wrote %s", target)


def _print(config: Config, result: "glade.Result", answers: list[Answer], as_json: bool) -> None:
    for note in result.notes:
        print("note:", printable(note), file=sys.stderr)
    if as_json:
        print_json({name: getattr(result, name) for name in JSON_FIELDS})
        return
    abridged = sys.stdout.isatty() or config.output.table
    print(as_text(answers, ROWS_ON_A_TERMINAL if abridged else sys.maxsize))
    print(f"({describe_run(result)})")
