"""The ways to read a CSV column, from the strictest to plain text. A column takes the first that fits."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import ARROW_TYPES
from ..options import DAY_FIRST, DECIMAL_COMMA, DECIMAL_POINT, MONTH_FIRST, ReadOptions
from .csv_cells import KEEP_TEXT, WHOLE
from .duck import duckdb_cursor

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
_MIGHT_BE_DATE = re.compile(r"\w{1,9}[-/. ]\w{1,9}[-/., ]+\d[\w:. ]{0,24}")


@dataclass(frozen=True)
class Reading:
    """`convert` turns strings, none of them missing, into values; it gives None unless all fit.

    Readings of opposite `convention` may both fit. `attempt` lets the splitter take plain numbers itself.
    """

    type: str
    convert: Callable[[Any], Any]
    convention: str | None = None
    attempt: int = KEEP_TEXT


TEXT = Reading("text", lambda strings: strings)


def empty_reading(type_name: str) -> Reading:
    """Fits a column in which every value is missing."""
    return Reading(type_name, lambda strings: None if len(strings) else pa.array([], ARROW_TYPES[type_name]))


def readings_for(type_name: str | None, options: ReadOptions) -> list[Reading]:
    """The readings of a column, whose type is either given or left to its values."""
    numbers, times = _number_readings(options, padded=type_name is not None), _time_readings(options)
    if type_name is None:
        # Codes such as 007, and ids too long for an integer, would be merged if they were read as numbers.
        digits = Reading("text", lambda strings: strings if _all_match(strings, r"\d*") else None)
        truth = Reading("bool", partial(_truth, ["true"], ["false"]))
        return [numbers[0], digits, *numbers[1:], truth, *times, TEXT]
    truth = Reading("bool", partial(_truth, ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]))
    return [reading for reading in (*numbers, truth, *times, TEXT) if reading.type == type_name]


def _number_readings(options: ReadOptions, padded: bool) -> list[Reading]:
    styles = [(".", ""), (",", ""), (".", ","), (",", "."), (".", _SPACES), (",", _SPACES)]
    if options.thousands:
        styles = [(point, options.thousands) for point in ".," if point != options.thousands]
    readings = [Reading("int", partial(_number, "int64", "", "", padded), attempt=WHOLE)]
    for point, groups in styles:
        if options.decimal in (None, point):
            convention = DECIMAL_POINT if point == "." else DECIMAL_COMMA
            if groups:
                whole = partial(_number, "int64", "", groups, padded)
                readings.append(Reading("int", whole, convention if groups in ".," else None, WHOLE))
            readings.append(
                Reading("float", partial(_number, "float64", point, groups, True), convention, ord(point))
            )
    return readings


def _number(arrow_type: str, point: str, groups: str, padded: bool, strings: Any) -> Any:
    whole = r"\d+" if padded else r"0|[1-9]\d*"
    if groups:
        whole += rf"|[1-9]\d{{0,2}}([{groups}]\d{{2,3}})*[{groups}]\d{{3}}"
    fraction = rf"(({whole})([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity)"
    if not _all_match(strings, f"[-+\u2212]?({fraction if point else whole})"):
        return None
    if not groups and point != "," and (values := _cast(strings, arrow_type)) is not None:
        return values
    strings = pc.replace_substring(pc.utf8_ltrim(strings, "+"), "\u2212", "-")
    for mark in groups:
        strings = pc.replace_substring(strings, mark, "")
    return _cast(pc.replace_substring(strings, ",", "."), arrow_type)


def _truth(true: list[str], false: list[str], strings: Any) -> Any:
    if not _all_match(strings, f"(?i:{'|'.join(true + false)})"):
        return None
    return pc.is_in(pc.ascii_lower(strings), pa.array(true, "large_string"))


def _time_readings(options: ReadOptions) -> list[Reading]:
    readings = [
        Reading("date", lambda strings: _cast(strings, pa.date32())),
        Reading("timestamp", _iso_timestamps),
    ]
    given = options.date_format
    for convention, layouts in ({None: (given,)} if given else _DATE_LAYOUTS).items():
        for layout in layouts:
            has_time = bool(re.search("%[HIMS]", layout))
            if not has_time:
                readings.append(Reading("date", partial(_dates, [layout], "date", bool(given)), convention))
            formats = [layout] if has_time else [layout + time for time in _TIMES]
            readings.append(
                Reading("timestamp", partial(_dates, formats, "timestamp", bool(given)), convention)
            )
    return readings


def _iso_timestamps(strings: Any) -> Any:
    for zone in (None, "UTC"):
        if (values := _cast(strings, pa.timestamp("us", zone))) is not None:
            return values
    if not _all_match(strings, r"\d{4}-\d\d-\d\d.*"):
        return None
    # Some with a zone and some without, or finer than microseconds.
    strings = pc.replace_substring_regex(strings, r"(\.\d{6})\d+", r"\1")
    strings = pc.replace_substring_regex(strings, r"^(.{10})$", r"\1 00:00")
    strings = pc.replace_substring_regex(strings, r"^(.{11}[\d:.]+)( UTC)?$", r"\1Z")
    return _cast(strings, pa.timestamp("us", "UTC"))


def _dates(formats: list[str], sql_type: str, given: bool, strings: Any) -> Any:
    # Python's parser is slow, but strict about the year's digits, so it judges the first value alone.
    for first in strings[:1].to_pylist():
        if not ((given or _MIGHT_BE_DATE.fullmatch(first)) and any(_parses(first, one) for one in formats)):
            return None
    listed = ", ".join("'" + one.replace("'", "''") + "'" for one in formats)
    with duckdb_cursor() as cursor:
        cursor.register("cells", pa.table({"cell": strings}))
        query = f"select try_strptime(cell, [{listed}])::{sql_type} from cells"
        values = cursor.sql(query).to_arrow_table()[0].combine_chunks()
    is_ancient = len(values) > values.null_count and pc.min(pc.year(values)).as_py() < 100
    return None if values.null_count or is_ancient else values


def _parses(text: str, layout: str) -> bool:
    try:
        datetime.strptime(text, layout)
    except (ValueError, re.error):
        return False
    return True


def _all_match(strings: Any, pattern: str) -> bool:
    # Most readings fail on the first few values, before Arrow would have compiled the pattern.
    if not all(re.fullmatch(pattern, text) for text in strings[:8].to_pylist()):
        return False
    return pc.all(pc.match_substring_regex(strings, f"^({pattern})$"), min_count=0).as_py()


def _cast(strings: Any, arrow_type: Any) -> Any:
    try:
        strings[:1].cast(arrow_type)
        return strings.cast(arrow_type)
    except pa.ArrowInvalid:
        return None
