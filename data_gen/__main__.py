"""python -m data_gen NAME TABLE [--rows N] [--seed S] [...]"""

import argparse
import time
import typing

from data_gen import DATASETS
from glade.cli.exits import exit_codes
from glade.cli.terminal import show_log
from glade.options import options_of


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("python -m data_gen", description="Write a generated data set as a table.")
    names = root.add_subparsers(dest="name", metavar="NAME", required=True)
    for name, dataset in DATASETS.items():
        command = names.add_parser(name, help=dataset.__doc__, description=dataset.__doc__)
        command.add_argument("table", metavar="TABLE", help="the folder to write")
        for option in options_of(dataset).values():
            flag, default = f"--{option.name}", option.default
            if option.type is bool:
                command.add_argument(flag, action="store_true", help=option.help)
            else:
                kind = (typing.get_args(option.type) or [option.type])[0]
                shown = "" if default is None else f" (default: {default:,})"
                command.add_argument(flag, type=kind, default=default, help=option.help + shown)
    return root


def main(arguments: list[str] | None = None) -> None:
    options = vars(parser().parse_args(arguments))
    dataset, path = DATASETS[options.pop("name")], options.pop("table")
    started = time.perf_counter()
    with exit_codes(), show_log():
        table = dataset(**options).write(path)
    print(
        f"{path}: {table.rows:,} rows, {table.nbytes / 1e6:,.0f} MB, in {time.perf_counter() - started:.1f} s"
    )


if __name__ == "__main__":
    main()
