"""Evaluating a `where` on a chunk, with SQL's three-valued logic."""

import fnmatch
import functools
import glob
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.combinators.syntax import COMPARISONS, Node
from glade.errors import InputError
from glade.storage.columns import ScalarColumn

_COMPARE = dict(
    zip(
        COMPARISONS,
        (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
        strict=True,
    )
)
_ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_KINDS = {"int": "number", "float": "number", "bool": "condition", "date": "date", "timestamp": "date"}


@dataclass
class _Value:
    kind: str  # number, text, date or condition
    values: Any
    missing: Any = None
    label: str = "an expression"
    words: Any = None  # for a text column, whose values are codes


def rows_where(condition: Node, chunk: Chunk) -> np.ndarray:
    """Which rows the condition is true for: neither false nor unknown."""
    with np.errstate(all="ignore"):
        keep = _known(_evaluate(condition, chunk), True)
    return keep if np.ndim(keep) else np.full(len(chunk), keep)


def _known(value: _Value, truth: bool) -> Any:
    if value.kind != "condition":
        raise InputError(f"in where, {value.label} is not a condition; compare it with something")
    matches = value.values if truth else np.logical_not(value.values)
    return matches if value.missing is None else matches & ~value.missing


def _either_missing(*values: _Value) -> Any:
    gaps = [value.missing for value in values if value.missing is not None]
    return functools.reduce(np.logical_or, gaps) if gaps else None


def _evaluate(node: Node, chunk: Chunk) -> _Value:
    first = node.operands[0]
    if node.operator == "constant":
        return _constant(first)
    if node.operator == "column":
        return _column(first, chunk)
    if node.operator in ("and", "or"):
        return _logic(node, chunk)
    values = [_evaluate(operand, chunk) for operand in node.operands if isinstance(operand, Node)]
    left = values[0]
    match node.operator:
        case "not":
            return _Value("condition", _known(left, False), left.missing)
        case "is null":
            return _Value("condition", np.False_ if left.missing is None else left.missing)
        case "arithmetic":
            for symbol, right in zip(first, values[1:], strict=True):
                left = _calculate(symbol, left, right)
            return left
        case "in":
            choices = [_comparable(_constant(choice), left).values for choice in node.operands[1]]
            return _test(left, lambda items: np.isin(items, choices), node, chunk)
        case "like":
            _comparable(_constant(""), left if left.kind != "date" else _Value("number", 0, label=left.label))
            pattern = re.compile(
                fnmatch.translate(glob.escape(node.operands[1]).translate({37: "*", 95: "?"}))
            )
            return _test(left, np.vectorize(lambda word: bool(pattern.match(word)), [bool]), node, chunk)
    return _compare(node, _comparable(left, values[1]), _comparable(values[1], left), chunk)


def _constant(value: Any) -> _Value:
    kind = "text" if isinstance(value, str) else "condition" if isinstance(value, bool) else "number"
    return _Value(kind, np.bool_(value) if kind == "condition" else value, label=repr(value))


def _column(name: str, chunk: Chunk) -> _Value:
    if not isinstance(chunk.table[name], ScalarColumn):
        raise InputError(f"where cannot use the {chunk.table[name].type} column {name!r}")
    column = chunk.column(name)
    missing = column.missing() if chunk.may_have_gaps(name) else None
    label = f"the {column.type} column {name!r}"
    return _Value(_KINDS.get(column.type, "text"), column.values, missing, label, column.dictionary)


def _logic(node: Node, chunk: Chunk) -> _Value:
    """One false operand settles an "and", and one true operand an "or"; short of that, a gap spreads."""
    settles = node.operator == "or"
    total = _evaluate(node.operands[0], chunk)
    for operand in node.operands[1:]:
        value = _evaluate(operand, chunk)
        settled, missing = _known(total, settles) | _known(value, settles), _either_missing(total, value)
        total = _Value(
            "condition", settled if settles else ~settled, None if missing is None else missing & ~settled
        )
    return total


def _calculate(symbol: str, left: _Value, right: _Value) -> _Value:
    for value in (left, right):
        if value.kind != "number":
            raise InputError(f"in where, {symbol} needs numbers, and {value.label} is not one")
    values = _ARITHMETIC[symbol](left.values, right.values, dtype=np.float64)
    missing = _either_missing(left, right, _Value("number", values, np.isnan(values)))
    whole = symbol != "/" and np.result_type(left.values, right.values).kind in "iu"
    if whole and not (np.abs(values) > 2.0**62).any():  # exact where that is possible, and never wrapped
        values = _ARITHMETIC[symbol](left.values, right.values, dtype=np.int64, casting="unsafe")
    return _Value("number", values, missing)


def _comparable(value: _Value, other: _Value) -> _Value:
    """The value in a form that can be compared with the other. Dates are written as text."""
    if isinstance(value.values, str) and other.kind == "date":
        try:
            return _Value("date", np.datetime64(value.values))
        except ValueError:
            raise InputError(f"in where, {value.label} is not a date; write it as '2024-01-31'") from None
    dated = value.kind == "date" and isinstance(other.values, str)
    if value.kind != other.kind and {value.kind, other.kind} != {"number", "condition"} and not dated:
        raise InputError(
            f"where cannot compare {value.label} with {other.label}; "
            "text goes in quotes, and a column name with spaces in `backticks`"
        )
    return value


def _compare(node: Node, left: _Value, right: _Value, chunk: Chunk) -> _Value:
    compare = _COMPARE[node.operator]
    if left.words is not None and right.words is None:
        return _test(left, lambda words: compare(words, right.values), node, chunk)
    if right.words is not None and left.words is None:
        return _test(right, lambda words: compare(left.values, words), node, chunk)
    sides = [
        v.values if v.words is None else np.array([*v.words, ""], object)[v.values] for v in (left, right)
    ]
    return _Value("condition", np.asarray(compare(*sides)), _either_missing(left, right))


def _test(value: _Value, test: Callable[[Any], Any], node: Node, chunk: Chunk) -> _Value:
    """Text is tested once for each distinct word, and not for each row."""
    if value.words is None:
        return _Value("condition", test(value.values), value.missing)
    if node not in chunk.memo:
        chunk.memo[node] = test(np.array([*value.words, ""], np.dtypes.StringDType()))
    return _Value("condition", chunk.memo[node].take(value.values), value.missing)
