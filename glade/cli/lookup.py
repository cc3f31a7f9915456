"""Finding a GLA's class from the name in a config."""

import importlib
import importlib.util
import sys
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from types import ModuleType

import glade
from glade.errors import InputError, unknown_name


def installed_glas() -> EntryPoints:
    return entry_points(group="glade.glas")


def find_gla(name: str, folder: Path) -> "type[glade.GLA]":
    """An installed name, "package.module:Class", or "file.py:Class" relative to `folder`."""
    place, _, class_name = name.rpartition(":")
    if not place:
        installed = installed_glas()
        if name.endswith(".py"):
            raise InputError(f'name the class too, as in "{name}:MyGLA"')
        if name not in installed.names:
            raise unknown_name("GLA", name, sorted(installed.names))
        return installed[name].load()
    module = _load_file(folder / place) if place.endswith(".py") else _load_module(place, folder)
    if not hasattr(module, class_name):
        classes = [key for key in dir(module) if isinstance(getattr(module, key), type)]
        raise unknown_name(f"class in {place}:", class_name, classes)
    found = getattr(module, class_name)
    if not (isinstance(found, type) and issubclass(found, glade.GLA)):
        raise InputError(f"{name} is not a subclass of glade.GLA")
    return found


def _load_module(name: str, folder: Path) -> ModuleType:
    _search_also(folder)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"cannot import {name}: {error}") from error


def _load_file(path: Path) -> ModuleType:
    """The file as a module, which may import its neighbours."""
    if not path.is_file():
        raise InputError(f"no such file: {path}")
    path = path.resolve()
    _search_also(path.parent)
    # A private name, so that a file called statistics.py hides nothing. Workers get its classes by value.
    name = f"_glade_user_{path.stem}"
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from error
    import cloudpickle

    cloudpickle.register_pickle_by_value(module)
    return module


def _search_also(folder: Path) -> None:
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
