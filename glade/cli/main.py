"""The `glade` command: its arguments. Each command's module is imported only when it runs."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from pathlib import Path

from glade.cli.exits import exit_codes


def parser(command: str | None = None) -> argparse.ArgumentParser:
    """The data options are added only for the given command, since finding them takes slow imports."""
    root = argparse.ArgumentParser(
        "glade", description="Aggregates and model training over large tables, with early answers."
    )
    root.add_argument("--version", action="store_true", help="show the version")
    commands = root.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(function=function)
        sub.add_argument("-q", "--quiet", action="store_true", help="show only results, warnings and errors")
        if name in ("run", "info", "evaluate"):
            sub.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")
        if name == command and name in ("import", "predict", "evaluate"):
            from glade.cli.data import add_data_flags

            add_data_flags(sub)
        return sub

    sub = add("run", "run:run_config", "run a TOML config")
    sub.add_argument("path", type=Path, metavar="CONFIG")
    sub.add_argument(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help="override a key, as in gla.l2=0.1; may be repeated",
    )
    sub.add_argument("--resume", action="store_true", help="continue from the config's last checkpoint")

    sub = add("import", "data:import_files", "convert files to a table folder")
    sub.add_argument("sources", nargs="+", metavar="SOURCE", help="files or globs")
    sub.add_argument("path", type=Path, metavar="TABLE", help="the folder to write")

    sub = add("info", "info:show_info", "describe a table or a model")
    sub.add_argument("path", type=Path, metavar="TABLE_OR_MODEL")
    sub.add_argument("--verify", action="store_true", help="check a table's files against their checksums")

    sub = add("predict", "scoring:predict", "write a model's predictions, in input order")
    sub.add_argument("model_path", type=Path, metavar="MODEL")
    sub.add_argument("data", metavar="DATA", help="a file, a glob or a table folder")
    sub.add_argument("-o", "--output", type=Path, metavar="OUT", help=".csv or .parquet (default: print CSV)")

    sub = add("recommend", "scoring:recommend", "write each user's best items, from a factorization")
    sub.add_argument("model_path", type=Path, metavar="MODEL")
    sub.add_argument(
        "--user", action="append", dest="users", metavar="ID", help="may be repeated (default: all users)"
    )
    sub.add_argument("-n", type=int, default=10, help="items for each user (default: 10)")
    sub.add_argument("--exclude", metavar="DATA", help="pairs to leave out, such as the training ratings")
    sub.add_argument("-o", "--output", type=Path, metavar="OUT", help=".csv or .parquet (default: print CSV)")

    sub = add("evaluate", "scoring:evaluate", "score a model on labelled data")
    sub.add_argument("model_path", type=Path, metavar="MODEL")
    sub.add_argument("data", metavar="DATA", help="a file, a glob or a table folder")

    sub = add("list", "catalogue:list_glas", "list the installed GLAs, or one GLA's options")
    sub.add_argument("name", nargs="?", metavar="NAME", help="a GLA, or a config section: data, run, output")

    sub = add("cache", "cache:show_cache", "show or remove converted tables and compiled kernels")
    sub.add_argument("--clear", action="store_true", help="remove them")
    return root


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Importing numba makes many lasting objects. Searching them for garbage slows both start and exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would only spin while we start
    with exit_codes():
        root = parser(arguments[0] if arguments else None)
        options = vars(root.parse_args(arguments))
        if options.pop("version"):
            from importlib.metadata import version

            print("glade", version("glade"))
        elif options.pop("command") is None:
            root.print_help()
        else:
            from glade.cli.terminal import show_log

            module, function = options.pop("function").split(":")
            with show_log(quiet=options.pop("quiet")):
                getattr(importlib.import_module(f"glade.cli.{module}"), function)(**options)
