"""A TOML config, read and checked in full before any data is touched."""

import dataclasses
import glob
import os
import tomllib
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import glade
from glade.cli.data import data_options
from glade.cli.lookup import find_gla
from glade.errors import InputError, unknown_name
from glade.options import REQUIRED, Option, check_options, options_of, parse_value, takes_any_keyword


@dataclass(frozen=True)
class Output:
    model: Annotated[Path | None, "the .npz file for a trained model"] = None
    table: Annotated[Path | None, "a .csv or .parquet file for the result"] = None
    report: Annotated[Path | None, "an HTML page about the run; needs the report extra"] = None


@dataclass(frozen=True)
class Config:
    path: Path
    sources: list[str]
    data_options: dict[str, Any]
    glas: "dict[str, glade.GLA]"  # by title
    is_list: bool  # written as [[gla]], so the value is a list
    is_grouped: bool
    run_options: dict[str, Any]
    output: Output
    gla_files: list[Path]  # named by the GLAs' options, such as validation data

    @property
    def gla(self) -> "glade.GLA":
        glas = list(self.glas.values())
        return glade.Together(glas) if self.is_list else glas[0]


PATH = Option("path", str | list[str], REQUIRED, "a file, a glob, a list of them, or a table folder")
WRAPPERS = {
    "by": Option("by", str | list[str], None, "one result for each group of these columns"),
    "where": Option("where", str, None, "only the rows for which this expression holds"),
}


def section_options(section: str) -> dict[str, Option]:
    if section == "data":
        return {"path": PATH} | data_options()
    if section == "run":
        return options_of(glade.run, skip=("gla", "data", "checkpoint", "resume"))
    return options_of(Output)


def read_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    document = _parse(path)
    for override in overrides:
        _override(document, override)
    with _located(str(path)):
        for name in document:
            if name not in ("data", "gla", "run", "output"):
                raise unknown_name("section", name, ["data", "gla", "run", "output"])
    checked = {}
    for name in ("data", "run", "output"):
        with _located(f"{path}, [{name}]"):
            checked[name] = _checked(section_options(name), _section(document.get(name, {})), path.parent)

    is_list = isinstance(document.get("gla"), list)
    tables = document["gla"] if is_list else [document.get("gla", {})]
    glas: dict[str, glade.GLA] = {}
    files: list[Path] = []
    for number, table in enumerate(tables or [{}]):
        with _located(f"{path}, [[gla]] number {number + 1}" if is_list else f"{path}, [gla]"):
            gla, own_files = _build_gla(_section(table), path.parent)
        files += own_files
        title = _title(table)
        glas[f"{title} #{number + 1}" if title in glas else title] = gla

    sources = [_source(source, path.parent) for source in _listed(checked["data"].pop("path"))]
    is_grouped, output = any("by" in table for table in tables), Output(**checked["output"])
    return Config(path, sources, checked["data"], glas, is_list, is_grouped, checked["run"], output, files)


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def _override(document: dict[str, Any], override: str) -> None:
    """Apply `section.key=value`. `gla.2.key` is in the second [[gla]], and `gla.key` in all of them."""
    dotted, equals, text = override.partition("=")
    *parents, key = dotted.strip().split(".")
    if not equals or not parents:
        raise InputError(f"--set takes section.key=value, as in gla.l2=0.1, not {override!r}")
    places: list[Any] = [document]
    for parent in parents:
        if parent.isdecimal() and not 1 <= int(parent) <= len(places):
            raise InputError(f"--set {override}: tables are numbered from 1 to {len(places)}")
        if parent.isdecimal():
            places = [places[int(parent) - 1]]
        else:
            places = [inner for place in places for inner in _listed(place.setdefault(parent, {}))]
        if not all(isinstance(place, dict) for place in places):
            raise InputError(f"--set {override}: {parent} is not a table")
    for place in places:
        place[key] = parse_value(text)


def _build_gla(table: dict[str, Any], folder: Path) -> "tuple[glade.GLA, list[Path]]":
    """The GLA, and the files that its options name."""
    name = table.pop("name", None)
    if not isinstance(name, str):
        raise InputError('name = "..." must say which GLA to run; `glade list` shows those installed')
    cls = find_gla(name, folder)
    own = options_of(cls)
    options = WRAPPERS | own
    if takes_any_keyword(cls):
        options = {key: Option(key, Any, None, "") for key in table} | options
    arguments = _checked(options, table, folder)
    by, where = (None if key in own else arguments.pop(key, None) for key in WRAPPERS)
    gla = cls(**arguments)
    if by is not None:
        gla = glade.GroupBy(_listed(by), gla)
    files = [value for value in arguments.values() if isinstance(value, Path)]
    return gla if where is None else glade.Where(where, gla), files


def _checked(options: dict[str, Option], given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The given values as their options' types, with file names relative to the config."""
    files = {
        name: folder / Path(value).expanduser()
        for name, value in given.items()
        if name in options and isinstance(value, str) and _names_a_file(value, options[name].type, folder)
    }
    as_files = {name: dataclasses.replace(options[name], type=Any) for name in files}
    return check_options(options | as_files, given | files)


def _names_a_file(value: str, hint: Any, folder: Path) -> bool:
    """Where an option takes either text or a file, the text is a file name only if that file exists."""
    members = [typing.get_origin(member) or member for member in (hint, *typing.get_args(hint))]
    if Path not in members and os.PathLike not in members:
        return False
    return str not in members or os.path.exists(folder / value)  # noqa: PTH110 (it allows long names)


def _source(source: str, folder: Path) -> str:
    """Wildcards count in the source's name, but not in that of the config's folder."""
    name = Path(source).expanduser()
    is_pattern = glob.escape(source) != source and not (folder / name).exists()
    return str((glob.escape(str(folder)) if is_pattern else folder) / name)


def _title(table: dict[str, Any]) -> str:
    """Such as "mean of delay by carrier"."""
    words = [table["name"]]
    for word, key in (("of", "column"), ("by", "by"), ("where", "where")):
        if key in table:
            words += [word, ", ".join(map(str, _listed(table[key])))]
    return " ".join(words)


def _section(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError("this must be a table of keys and values")
    return dict(value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
