"""The ways to read a CSV column, from the strictest to plain text. A column takes the first that fits."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..options import DAY_FIRST, DECIMAL_COMMA, DECIMAL_POINT, MONTH_FIRST, ReadOptions
from .plain_numbers import WHOLE

OPPOSITE = {DECIMAL_POINT: DECIMAL_COMMA, DAY_FIRST: MONTH_FIRST}
OPPOSITE |= {second: first for first, second in OPPOSITE.items()}

_SPACES = " \u00a0\u202f'\u2019"  # all group digits somewhere, and never mean anything else in a number
_NAMED_MONTHS = ("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_DATE_LAYOUTS = {
    None: ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", *_NAMED_MONTHS),
    DAY_FIRST: ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    MONTH_FIRST: ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
}
_TIMES = (" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", "")
_SIGN = "[-+\u2212]?"
_CURRENCY = "[$€£¥₹]"
_WITH_UNIT = re.compile(
    rf"[-+\u2212( ]*({_CURRENCY}?)[-+ ]?[\d.,{_SPACES}]*\d(?: ?({_CURRENCY}|%)| ([^\W\d]\S*|°.))?\)?"
)


@dataclass(frozen=True)
class Reading:
    """Every cell must match `pattern`, if there is one. `conversion` names a function of `csv_values`.

    Readings of opposite `convention` may both fit. With a `point`, compiled code takes the plain numbers.
    """

    type: str
    pattern: str | None
    conversion: str
    arguments: tuple[Any, ...] = ()
    convention: str | None = None
    point: int | None = None
    unit: str = ""

    def rules_out(self, cells: list[str]) -> bool:
        return self.pattern is not None and not all(map(re.compile(self.pattern).fullmatch, cells))

    def convert(self, strings: Any) -> Any:
        """Arrow strings, none of them missing, as values. None unless all fit."""
        from . import csv_values

        # Most readings fail on the first few values, before Arrow would have compiled the pattern.
        if self.rules_out(strings[:8].to_pylist()) or not csv_values.all_match(strings, self.pattern):
            return None
        return getattr(csv_values, self.conversion)(strings, *self.arguments)


TEXT = Reading("text", None, "unchanged")
# Codes such as 007, and ids too long for an integer, would be merged if they were read as numbers.
_DIGITS = Reading("text", r"\d*", "unchanged")


def empty_reading(type_name: str) -> Reading:
    """Fits a column in which every value is missing."""
    return Reading(type_name, "", "cast", (type_name,))


def readings_for(type_name: str | None, options: ReadOptions, unit: str) -> list[Reading]:
    """The readings of a column, whose type is either given or left to its values."""
    numbers = partial(_number_readings, options, padded=type_name is not None)
    whole, *others = numbers(None)
    others += [*numbers(unit), _truth_reading(type_name), *_time_readings(options), TEXT]
    if type_name is None:
        return [whole, _DIGITS, *others]
    return [reading for reading in (whole, *others) if reading.type == type_name]


def unit_of(cells: list[str]) -> str:
    """The one currency or unit written beside these numbers, or nothing."""
    found = [_WITH_UNIT.fullmatch(cell) for cell in cells]
    units = {unit for match in found if match for unit in match.groups() if unit}
    return units.pop() if len(units) == 1 and all(found) else ""


def _number_readings(options: ReadOptions, unit: str | None, padded: bool) -> list[Reading]:
    """Plain numbers where `unit` is None. Otherwise amounts, as in accounts: ($7), 7- or 12 kg."""
    styles = [(".", ""), (",", ""), (".", ","), (",", "."), (".", _SPACES), (",", _SPACES)]
    if options.thousands:
        styles = [(point, options.thousands) for point in ".," if point != options.thousands]
    elif unit in ("$", "£", "¥", "₹"):
        styles.sort(key=lambda style: style[0] != ".")
    # Only a currency may be left off: 0.5 among percentages, or 3 among kilograms, could be anything.
    optional = not unit or bool(re.fullmatch(_CURRENCY, unit))

    def reading(kind: str, point: str, groups: str, convention: str | None) -> Reading:
        pattern = _unsigned(point, groups, padded or kind == "float")
        if unit is None:
            pattern = f"{_SIGN}({pattern})"
        else:
            mark = re.escape(unit)
            amount = f"({mark} ?-?)?({pattern})( ?{mark})?" if optional else f"({pattern}) ?{mark}"
            pattern = rf"{_SIGN}{amount}|{amount}-|({mark} ?)?\({amount}\)"
        compiled = None if not optional else ord(point) if point else WHOLE
        return Reading(
            kind, pattern, "numbers", (kind, point, groups, unit), convention, compiled, unit or ""
        )

    readings = [reading("int", "", "", None)]
    for point, groups in styles:
        if options.decimal in (None, point):
            convention = DECIMAL_POINT if point == "." else DECIMAL_COMMA
            if groups:
                readings.append(reading("int", "", groups, convention if groups in ".," else None))
            readings.append(reading("float", point, groups, convention))
    return readings


def _unsigned(point: str, groups: str, padded: bool) -> str:
    whole = r"\d+" if padded else r"0|[1-9]\d*"
    if groups:
        whole += rf"|[1-9]\d{{0,2}}([{groups}]\d{{2,3}})*[{groups}]\d{{3}}"
    return rf"(({whole})([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity)" if point else whole


def _truth_reading(type_name: str | None) -> Reading:
    true, false = ("true|t|yes|y|1", "false|f|no|n|0") if type_name else ("true", "false")
    return Reading("bool", f"(?i:{true}|{false})", "matching", (f"(?i:{true})",))


def _time_readings(options: ReadOptions) -> list[Reading]:
    readings = [Reading("date", None, "cast", ("date",)), Reading("timestamp", None, "iso_timestamps")]
    given = options.date_format
    pattern = None if given else r"[^ ]{1,9}[-/. ][^ ]{1,9}[-/., ]+\d[\w:. ]{0,24}"
    for convention, layouts in ({None: (given,)} if given else _DATE_LAYOUTS).items():
        for layout in layouts:
            if re.search("%[HIMS]", layout):
                formats = {"timestamp": [layout]}
            else:
                formats = {"date": [layout], "timestamp": [layout + time for time in _TIMES]}
            readings += [
                Reading(kind, pattern, "dates", (kind, formats[kind]), convention) for kind in formats
            ]
    return readings
