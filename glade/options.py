"""Options read from signatures, so that each is defined once: `name: Annotated[type, "help"] = default`."""

import dataclasses
import inspect
import sys
import tomllib
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Union

import msgspec

from glade.errors import InputError, unknown_name

REQUIRED = inspect.Parameter.empty

_TYPE_NAMES = {
    Path: "file name",
    bool: "true or false",
    int: "integer",
    float: "number",
    str: "text",
    dict: "table",
    Any: "any",
}


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    help: str

    def convert(self, value: Any) -> Any:
        """A value from a config as the option's type, such as a list for a tuple or 1 for 1.0."""
        for alternative in _alternatives(self.type):
            try:
                return msgspec.convert(value, alternative)
            except msgspec.ValidationError:
                continue
            except TypeError:  # a type that msgspec does not know: the constructor is the judge
                return value
        hint = ""
        if isinstance(value, str) and (choices := _choices(self.type)):
            hint = f" ({unknown_name('value', value, choices)})"
        raise InputError(f"{self.name} must be {describe_type(self.type)}, not {value!r}{hint}")


def options_of(target: Callable[..., Any], skip: Iterable[str] = ()) -> dict[str, Option]:
    """The named parameters of a function or a class, but for those in `skip`."""
    options = {}
    for name, parameter in inspect.signature(target).parameters.items():
        if name in skip or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        hint, help_text = _resolved(parameter.annotation, target, name), ""
        if typing.get_origin(hint) is Annotated:
            hint, help_text = hint.__origin__, str(hint.__metadata__[0])
        options[name] = Option(name, hint, _default(target, parameter), help_text)
    return options


def takes_any_keyword(target: Callable[..., Any]) -> bool:
    parameters = inspect.signature(target).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def check_options(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, converted to the options' types. Unknown, missing and ill-typed options are refused."""
    for name in given:
        if name not in options:
            raise unknown_name("option", name, options)
    for option in options.values():
        if option.default is REQUIRED and option.name not in given:
            raise InputError(
                f"the option {option.name!r} is required" + f": {option.help}" * bool(option.help)
            )
    return {name: options[name].convert(value) for name, value in given.items()}


def parse_value(text: str) -> Any:
    """A value typed on the command line: TOML where it is valid TOML, and otherwise the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def describe_type(hint: Any) -> str:
    """A type in the words of a config: `float | list[float] | None` is "number or list of number"."""
    return " or ".join(dict.fromkeys(map(_describe_one, _alternatives(hint))))


def _describe_one(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return " or ".join(f'"{choice}"' if isinstance(choice, str) else str(choice) for choice in arguments)
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return "table"
    if isinstance(origin, type) and issubclass(origin, Iterable) and arguments:
        return f"list of {describe_type(arguments[0])}"
    return _TYPE_NAMES.get(hint) or getattr(hint, "__name__", str(hint))


def _alternatives(hint: Any) -> list[Any]:
    """The members of a union. None is left out, since a config says None by leaving the key out."""
    is_union = typing.get_origin(hint) in (Union, types.UnionType)
    return [member for member in typing.get_args(hint) if member is not type(None)] if is_union else [hint]


def _choices(hint: Any) -> list[str]:
    literals = [member for member in _alternatives(hint) if typing.get_origin(member) is Literal]
    return [str(choice) for literal in literals for choice in typing.get_args(literal)]


def _resolved(annotation: Any, target: Callable[..., Any], name: str) -> Any:
    """An annotation as a type. One that names what only type checkers import accepts anything."""
    if annotation is REQUIRED:
        return Any
    owners = [base for base in getattr(target, "__mro__", ()) if name in inspect.get_annotations(base)]
    module = sys.modules.get((owners[0] if owners else target).__module__)
    holder = types.SimpleNamespace(__annotations__={name: annotation})
    try:
        return typing.get_type_hints(holder, vars(module) if module else {}, include_extras=True)[name]
    except NameError:
        return Any


def _default(target: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    field = getattr(target, "__dataclass_fields__", {}).get(parameter.name)
    has_factory = field is not None and field.default_factory is not dataclasses.MISSING
    return field.default_factory() if field and has_factory else parameter.default
