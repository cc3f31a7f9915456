"""Turning Arrow strings into numbers, flags and times. Each function gives None unless all strings fit."""

import re
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import ARROW_TYPES
from .duck import duckdb_cursor


def matching(strings: Any, pattern: str) -> Any:
    return pc.match_substring_regex(strings, f"^({pattern})$")


def all_match(strings: Any, pattern: str | None) -> bool:
    return pattern is None or not matching(strings, pattern).false_count


def unchanged(strings: Any) -> Any:
    return strings


def cast(strings: Any, kind: Any) -> Any:
    arrow_type = ARROW_TYPES.get(kind, kind)
    try:
        strings[:1].cast(arrow_type)  # a cast that fails on every string is slow
        return strings.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def numbers(strings: Any, kind: str, point: str, groups: str, unit: str | None) -> Any:
    if not groups and point != "," and (values := cast(strings, kind)) is not None:
        return values
    for mark in filter(None, [unit, *groups, " "]):
        strings = pc.replace_substring(strings, mark, "")
    if unit is not None:
        strings = pc.replace_substring_regex(strings, r"^\(?(.*)[-)]$", r"-\1")
    strings = pc.replace_substring(pc.utf8_ltrim(strings, "+"), "\u2212", "-")
    return cast(pc.replace_substring(strings, ",", "."), kind)


def iso_timestamps(strings: Any) -> Any:
    for zone in (None, "UTC"):
        if (values := cast(strings, pa.timestamp("us", zone))) is not None:
            return values
    if not all_match(strings, r"\d{4}-\d\d-\d\d.*"):
        return None
    # Some with a zone and some without, or finer than microseconds.
    strings = pc.replace_substring_regex(strings, r"(\.\d{6})\d+", r"\1")
    strings = pc.replace_substring_regex(strings, r"^(.{10})$", r"\1 00:00")
    strings = pc.replace_substring_regex(strings, r"^(.{11}[\d:.]+)( UTC)?$", r"\1Z")
    return cast(strings, pa.timestamp("us", "UTC"))


def dates(strings: Any, sql_type: str, formats: list[str]) -> Any:
    # Python's parser is slow, but strict about the year's digits, so it judges the first value alone.
    for first in strings[:1].to_pylist():
        if not any(_parses(first, one) for one in formats):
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
