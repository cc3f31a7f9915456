"""Evaluating a `where` on a chunk, with SQL's three-valued logic."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.combinators.syntax import Node
from glade.errors import InputError
from glade.storage.columns import ScalarColumn

# For numbers and dates; and for text, the name of Arrow's function.
_COMPARISONS: dict[str, tuple[Any, str]] = {
    "==": (operator.eq, "equal"),
    "!=": (operator.ne, "not_equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}
_ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_MOST_PENDING = 8  # operands whose rows are held in case their gaps are asked for
_KINDS = {"int": "number", "float": "number", "bool": "condition", "date": "date", "timestamp": "date"}


class _Value:
    """`values` means nothing where it is missing, except that a condition is false there."""

    def __init__(
        self,
        kind: str,  # number, text, date or condition
        values: Any,
        find_missing: Callable[[], Any] = lambda: None,
        label: str = "an expression",
        words: Any = None,  # for a text column, whose values are codes
    ) -> None:
        self.kind, self.values, self.label, self.words = kind, values, label, words
        self.missing = functools.cache(find_missing)  # most conditions never ask

    def is_(self, truth: bool) -> Any:
        if self.kind != "condition":
            raise InputError(f"in where, {self.label} is not a condition; compare it with something")
        return self.values if truth else _unless(np.logical_not(self.values), self.missing())


@dataclass
class Evaluator:
    chunk: Chunk
    word_tests: dict[Node, np.ndarray]  # text is tested once for each word of the table, not for each row

    def rows_where(self, condition: Node) -> np.ndarray:
        """Which rows the condition is true for: neither false nor unknown."""
        with np.errstate(all="ignore"):
            keep = self._evaluate(condition).is_(True)
        return keep if np.ndim(keep) else np.full(len(self.chunk), keep)

    def _evaluate(self, node: Node) -> _Value:
        first = node.operands[0]
        if node.operator == "constant":
            return _constant(first)
        if node.operator == "column":
            return self._column(first)
        operands = (self._evaluate(operand) for operand in node.operands if isinstance(operand, Node))
        left = next(operands)
        match node.operator:
            case "and" | "or":
                for number, right in enumerate(operands, 1):
                    left = _logic(node.operator, [left, right])
                    if number % _MOST_PENDING == 0:
                        left = _Value("condition", left.values, _known(left.missing()))
                return left
            case "not":
                return _Value("condition", left.is_(False), left.missing)
            case "is null":
                return _Value("condition", np.False_ if left.missing() is None else left.missing())
            case "arithmetic":
                for symbol, right in zip(first, operands, strict=True):
                    left = _calculate(symbol, left, right)
                return left
            case "in":
                return self._is_in(node, left)
            case "like":
                if left.kind != "text":
                    raise InputError(f"in where, like needs text, and {left.label} is not")
                pattern = node.operands[1].replace("\\", "\\\\")
                return self._test_text(node, [left], lambda pc, words: pc.match_like(words, pattern))
        right = next(operands)
        sides = [_comparable(left, right), _comparable(right, left)]
        compare, for_text = _COMPARISONS[node.operator]
        if sides[0].kind == "text":
            return self._test_text(node, sides, lambda pc, *words: pc.call_function(for_text, words))
        return _tested(compare(*(side.values for side in sides)), sides, false_at_nan=node.operator != "!=")

    def _column(self, name: str) -> _Value:
        if not isinstance(self.chunk.table[name], ScalarColumn):
            raise InputError(f"where cannot use the {self.chunk.table[name].type} column {name!r}")
        column, has_gaps = self.chunk.column(name), self.chunk.may_have_gaps(name)
        return _Value(
            _KINDS.get(column.type, "text"),
            column.values & column.valid if column.type == "bool" and has_gaps else column.values,
            lambda: column.missing() if has_gaps else None,
            f"the {column.type} column {name!r}",
            column.dictionary,
        )

    def _is_in(self, node: Node, value: _Value) -> _Value:
        choices = [_comparable(_constant(choice), value).values for choice in node.operands[1]]
        if value.kind == "text":
            import pyarrow as pa

            wanted = pa.array(choices, pa.large_string())
            return self._test_text(node, [value], lambda pc, words: pc.is_in(words, wanted))
        dtype = np.asarray(value.values).dtype
        if dtype.kind in "iu":  # in a common type, large integers would be rounded
            least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
            choices = [int(one) for one in choices if least <= one <= greatest and one == int(one)]
        listed = np.array(choices, dtype if dtype.kind in "fiu" else None)
        return _tested(np.isin(value.values, listed, kind="sort"), [value], false_at_nan=True)

    def _test_text(self, node: Node, sides: list[_Value], test: Callable[..., Any]) -> _Value:
        """`test` takes `pyarrow.compute`, and each side's words."""
        columns = [side for side in sides if side.words is not None]
        if len(columns) != 1:
            holds = _with_arrow(test, sides, lambda side: ScalarColumn("", side.values, None, side.words))
        else:
            if node not in self.word_tests:
                self.word_tests[node] = np.append(_with_arrow(test, sides, lambda side: side.words), False)
            holds = self.word_tests[node].take(columns[0].values)
        return _Value("condition", holds, lambda: _either_missing(sides))


def _with_arrow(test: Callable[..., Any], sides: list[_Value], text_of: Callable[[_Value], Any]) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    words = [
        pa.scalar(side.values, pa.large_string()) if side.words is None else text_of(side).to_arrow()
        for side in sides
    ]
    holds = pc.fill_null(test(pc, *words), False)
    return np.bool_(holds.as_py()) if isinstance(holds, pa.Scalar) else np.asarray(holds)


def _constant(value: Any) -> _Value:
    kind = "text" if isinstance(value, str) else "condition" if isinstance(value, bool) else "number"
    return _Value(kind, np.bool_(value) if kind == "condition" else value, label=repr(value))


def _known(missing: Any) -> Callable[[], Any]:
    return lambda: missing


def _unless(holds: Any, missing: Any) -> Any:
    return holds if missing is None else holds & ~missing


def _either_missing(values: list[_Value]) -> Any:
    gaps = [value.missing() for value in values if value.missing() is not None]
    return functools.reduce(np.logical_or, gaps) if gaps else None


def _tested(holds: Any, sides: list[_Value], false_at_nan: bool) -> _Value:
    """A test's outcome as a condition. Most tests are false of NaN and NaT without being told."""
    unmarked = [side for side in sides if not (false_at_nan and np.asarray(side.values).dtype.kind in "fM")]
    holds = _unless(np.asarray(holds), _either_missing(unmarked))
    return _Value("condition", holds, lambda: _either_missing(sides))


def _logic(word: str, values: list[_Value]) -> _Value:
    """One false operand settles an "and", and one true operand an "or"; short of that, a gap spreads."""
    settles = word == "or"

    def missing() -> Any:
        if (gaps := _either_missing(values)) is None:
            return None
        return _unless(gaps, functools.reduce(np.logical_or, [value.is_(settles) for value in values]))

    join = np.logical_or if settles else np.logical_and
    return _Value("condition", functools.reduce(join, [value.is_(True) for value in values]), missing)


def _calculate(symbol: str, left: _Value, right: _Value) -> _Value:
    for value in (left, right):
        if value.kind != "number":
            raise InputError(f"in where, {symbol} needs numbers, and {value.label} is not one")
    values = _ARITHMETIC[symbol](left.values, right.values, dtype=np.float64, casting="unsafe")
    gaps = _either_missing([left, right, _Value("number", values, lambda: np.isnan(values))])
    if symbol != "/" and (whole := _whole_type([left.values, right.values], values)):
        values = _ARITHMETIC[symbol](left.values, right.values, dtype=whole, casting="unsafe")
    elif gaps.any():
        values = np.where(gaps, np.nan, values)
    return _Value("number", values, _known(gaps))


def _whole_type(operands: list[Any], rounded: np.ndarray) -> type | None:
    """The type in which whole numbers give their exact result, if there is one."""
    kinds = {np.asarray(operand).dtype.kind for operand in operands}
    if not kinds <= set("iu"):
        return None
    for whole in (np.int64, np.uint64):
        limits, margin = np.iinfo(whole), 1 - 2.0**-50
        ranges = [(np.min(operand, initial=0), np.max(operand, initial=0)) for operand in operands]
        fits = all(limits.min <= int(least) and int(greatest) <= limits.max for least, greatest in ranges)
        if fits and not ((rounded < limits.min * margin) | (rounded > limits.max * margin)).any():
            return whole
    return None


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
