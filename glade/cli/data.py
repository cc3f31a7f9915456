"""The data options on the command line, opening a config's data, and `glade import`."""

import argparse
import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import glade
from glade.cli.terminal import log
from glade.cli.text import size
from glade.errors import InputError
from glade.options import Option, check_options, describe_type, options_of, parse_value
from glade.storage.manifest import is_table
from glade.storage.readers import find_files


def data_options() -> dict[str, Option]:
    return options_of(glade.import_table, skip=("source", "path", "like"))


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading files", "Lists and tables are TOML: --types '{zip = \"text\"}'"
    )
    for option in data_options().values():
        kind = describe_type(option.type)
        how: dict[str, Any] = {
            "type": str if kind == "text" else parse_value,
            "metavar": kind.split()[0].upper(),
        }
        if kind == "true or false":
            how = {"action": argparse.BooleanOptionalAction}
        flag = "--" + option.name.replace("_", "-")
        group.add_argument(flag, default=argparse.SUPPRESS, help=option.help.replace("%", "%%"), **how)


def checked_flags(flags: dict[str, Any]) -> dict[str, Any]:
    return check_options(data_options(), flags)


def data_argument(sources: Sequence[str]) -> str | Sequence[str]:
    return sources[0] if len(sources) == 1 else sources


def input_files(sources: Sequence[str]) -> list[Path]:
    """The files that the sources name on this machine. One that is absent is for the reader to report."""
    files: list[Path] = []
    for source in sources:
        with suppress(InputError):
            files += Path(source).iterdir() if is_table(Path(source)) else find_files(source)
    return files


def open_data(
    sources: Sequence[str], options: dict[str, Any], gla: "glade.GLA", run_options: dict[str, Any]
) -> "glade.Table":
    from glade.authoring.gla import columns_named_by
    from glade.execution.engine import reads_every_row
    from glade.storage.importing import table_for

    check = partial(_refuse_unknown_columns, gla)
    return table_for(
        data_argument(sources), options, columns_named_by(gla), reads_every_row(run_options), check
    )


def _refuse_unknown_columns(gla: "glade.GLA", first_rows: "glade.Table") -> None:
    """Take the GLA as far as its first pass, so that a misspelt column does not wait for the conversion."""
    from glade.authoring.algorithms import as_passes
    from glade.execution.run import Run

    logging.disable(logging.WARNING)
    try:
        with closing(gla.prepared(first_rows).iterate(Run(first_rows, workers=1))) as algorithm:
            for one in as_passes(next(algorithm)):
                one.gla.reads(one.table or first_rows)
    except Exception as error:  # any other complaint may hold for these rows only: the real run will say
        if isinstance(error, InputError) and "unknown column" in str(error):
            raise
    finally:
        logging.disable(logging.NOTSET)


def import_files(sources: list[str], path: Path, **flags: Any) -> None:
    table = glade.import_table(data_argument(sources), path, **checked_flags(flags))
    log.info(
        "wrote %s: %s rows, %d columns, %s", path, f"{table.rows:,}", len(table.columns), size(table.nbytes)
    )
