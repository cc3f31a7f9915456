"""`glade list`."""

import inspect
import json
import shutil
import textwrap
from pathlib import Path

from glade.cli.config import WRAPPERS, section_options
from glade.cli.lookup import find_gla, installed_glas
from glade.cli.terminal import aligned
from glade.options import REQUIRED, Option, describe_type, options_of


def list_glas(name: str | None) -> None:
    if name is None:
        print(aligned([entry.name, _summary(entry.name)] for entry in installed_glas()))
    elif name in ("data", "run", "output"):
        print(*map(_describe, section_options(name).values()), sep="\n")
    else:
        cls = find_gla(name, Path())
        # A subclass's own options matter most, and a dataclass lists the inherited ones first.
        depth = {key: at for at, base in enumerate(cls.__mro__) for key in inspect.get_annotations(base)}
        options = sorted(options_of(cls).values(), key=lambda option: depth.get(option.name, 0))
        print(inspect.getdoc(cls), "", *map(_describe, [*options, *WRAPPERS.values()]), sep="\n")


def _summary(name: str) -> str:
    try:
        return (inspect.getdoc(find_gla(name, Path())) or "").partition("\n")[0]
    except (ImportError, AttributeError) as error:  # one broken package must not hide the rest
        return f"cannot be loaded: {error}"


def _describe(option: Option) -> str:
    kind = describe_type(option.type)
    if option.default is REQUIRED:
        kind += "; required"
    elif option.default is not None:
        kind += f"; default {json.dumps(option.default, default=str)}"
    width = shutil.get_terminal_size().columns
    explanation = textwrap.wrap(option.help, width, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([f"{option.name}  ({kind})", *explanation])
