"""The grammar of `where`: the conditions of SQL, which may also be spelt as in Python."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from glade.errors import InputError

MOST_CHARACTERS, _DEEPEST = 1_000_000, 40
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*") |(?P<column>`[^`]+`) |(?P<word>[^\W\d]\w*)
    |(?P<symbol><=|>=|<>|!=|==|\S))""",
    re.VERBOSE,
)
_SPELLINGS = {"=": "==", "<>": "!=", "&": "and", "|": "or", "~": "not", "[": "(", "]": ")", "none": "null"}
_CONSTANTS = {"true": True, "false": False}
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "none", "between", "like", *_CONSTANTS}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class Node:
    """An operator and its operands; or "column" and a name; or "constant" and a value."""

    operator: str
    operands: tuple[Any, ...]

    def columns(self) -> list[str]:
        if self.operator == "column":
            return [self.operands[0]]
        return [name for node in self.operands if isinstance(node, Node) for name in node.columns()]


def parse(text: str) -> Node:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"where is longer than the limit of {MOST_CHARACTERS:,} characters")
    parser = _Parser(text)
    condition = parser.either()
    parser.expect("end")
    return condition


class _Parser:
    """Recursive descent, with a method for each level of precedence."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [*map(_token, _TOKEN.finditer(text.rstrip())), ("end", None, len(text))]
        self._next = self._depth = 0

    def take(self, *kinds: str) -> str | None:
        kind = self._tokens[self._next][0]
        self._next += kind in kinds
        return kind if kind in kinds else None

    def expect(self, kind: str) -> Any:
        if not self.take(kind):
            raise self._mistake(
                {"end": "an operator or the end", "constant": "a value"}.get(kind, repr(kind))
            )
        return self._tokens[self._next - 1][1]

    def _mistake(self, expected: str) -> InputError:
        at = self._tokens[self._next][2]
        found = repr(self._text[at : at + 20]) if at < len(self._text) else "the end"
        return InputError(f"in where, at character {at + 1}: expected {expected}, but found {found}")

    def _deeper(self, level: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise InputError(f"where is nested deeper than the limit of {_DEEPEST}")
        node = level()
        self._depth -= 1
        return node

    def _joined(self, operator: str, level: Callable[[], Node]) -> Node:
        nodes = [level()]
        while self.take(operator):
            nodes.append(level())
        return Node(operator, tuple(nodes)) if len(nodes) > 1 else nodes[0]

    def either(self) -> Node:
        return self._joined("or", lambda: self._joined("and", self._negation))

    def _negation(self) -> Node:
        return Node("not", (self._deeper(self._negation),)) if self.take("not") else self._comparison()

    def _comparison(self) -> Node:
        left, chain = self._sum(), []
        while operator := self.take(*COMPARISONS):
            chain.append(Node(operator, (left, left := self._sum())))
        if chain:
            return Node("and", tuple(chain)) if len(chain) > 1 else chain[0]
        null_test, negated = self.take("is"), self.take("not")
        if null_test:
            self.expect("null")
            test = Node("is null", (left,))
        elif self.take("in"):
            test = Node("in", (left, self._list()))
        elif self.take("like"):
            test = Node("like", (left, str(self.expect("constant"))))
        elif self.take("between"):
            low, _, high = self._sum(), self.expect("and"), self._sum()
            test = Node("and", (Node(">=", (left, low)), Node("<=", (left, high))))
        elif negated:
            raise self._mistake("'in', 'like' or 'between'")
        else:
            return left
        return Node("not", (test,)) if negated else test

    def _list(self) -> tuple[Any, ...]:
        self.expect("(")
        values = []
        while not self.take(")"):
            start, item = self._next, self._atom()
            if item.operator != "constant":
                self._next = start
                raise self._mistake("a value")
            values.append(item.operands[0])
            if self._tokens[self._next][0] != ")":
                self.expect(",")
        return tuple(values)

    def _arithmetic(self, level: Callable[[], Node], *operators: str) -> Node:
        nodes, between = [level()], []
        while operator := self.take(*operators):
            between.append(operator)
            nodes.append(level())
        return Node("arithmetic", (tuple(between), *nodes)) if between else nodes[0]

    def _sum(self) -> Node:
        return self._arithmetic(lambda: self._arithmetic(self._atom, "*", "/", "%"), "+", "-")

    def _atom(self) -> Node:
        if sign := self.take("-", "+"):
            inner = self._deeper(self._atom)
            if inner.operator == "constant" and type(number := inner.operands[0]) in (int, float):
                return Node("constant", (-number if sign == "-" else number,))
            return Node("arithmetic", ((sign,), Node("constant", (0,)), inner))
        if self.take("("):
            inner = self._deeper(self.either)
            self.expect(")")
            return inner
        if not (kind := self.take("constant", "column")):
            raise self._mistake("a column or a value (to test for a gap, write 'x is null')")
        value: Any = self._tokens[self._next - 1][1]
        if kind == "column" and value.lower() in ("date", "timestamp") and self.take("constant"):
            return Node("constant", (self._tokens[self._next - 1][1],))
        return Node(kind, (value,))


def _token(match: re.Match[str]) -> tuple[str, Any, int]:
    kind = match.lastgroup or ""
    text, at = match[kind], match.start(kind)
    if kind == "number":
        digits = text.replace("_", "")
        return "constant", int(digits) if digits.isdigit() and len(digits) <= 20 else float(digits), at
    if kind == "text":
        return "constant", text[1:-1].replace(text[0] * 2, text[0]), at
    if text.lower() in _CONSTANTS:
        return "constant", _CONSTANTS[text.lower()], at
    if kind == "symbol" or text.lower() in _KEYWORDS:
        return _SPELLINGS.get(text.lower(), text.lower()), None, at
    return "column", text.strip("`"), at
