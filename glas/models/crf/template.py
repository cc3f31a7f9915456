"""CRF++-style feature templates: their syntax, and the default."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import glade

MAX_OFFSET = 100
_MACRO = re.compile(r"%(?P<view>[a-z]+\d*)\[\s*(?P<offset>[-+]?\d+)\s*,\s*(?P<column>[^\]]+?)\s*\]")
_VIEWS = ("x", "lower", "shape", *(f"{end}{n}" for end in ("prefix", "suffix") for n in range(1, 10)))


@dataclass(frozen=True)
class Field:
    """A column seen through a view, such as the last three letters of each word."""

    column: str
    view: str

    def of(self, texts: Iterable[str]) -> list[str]:
        if self.view == "x":
            return list(texts)
        if self.view == "shape":
            kinds = [text.translate(_KINDS) for text in texts]
            shapes = {kind: "".join(key for key, _ in groupby(kind)) for kind in set(kinds)}
            return [shapes[kind] for kind in kinds]
        length = None if self.view == "lower" else int(self.view[-1])
        part = slice(-length, None) if length and self.view.startswith("suffix") else slice(length)
        return [text[part].lower() for text in texts]


@dataclass(frozen=True)
class Line:
    """A `U` line. At each token it gives one attribute: its text, with each macro filled in."""

    text: str
    macros: tuple[tuple[int, Field], ...]  # each an offset from the token, and what to read there

    def filled(self, values: Sequence[str]) -> str:
        remaining = iter(values)
        return _MACRO.sub(lambda _: next(remaining), self.text)


@dataclass(frozen=True)
class Template:
    text: str
    columns: tuple[str, ...]  # what a macro's column number counts
    lines: tuple[Line, ...]
    learns_transitions: bool

    @property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys(field for line in self.lines for _, field in line.macros))


def parse_template(text: str, columns: Sequence[str]) -> Template:
    lines, learns_transitions = [], False
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        try:
            if line.startswith("U"):
                lines.append(_unigram(line, columns))
            elif line.startswith("B") and "%" in line:
                raise glade.InputError(
                    "a B line cannot hold macros, since transitions here do not depend on the tokens; "
                    "start the line with U to use them as a token's attribute, and keep a plain B line"
                )
            elif line.startswith("B"):
                learns_transitions = True
            elif line and not line.startswith("#"):
                raise glade.InputError("a line must start with U, B or #")
        except glade.InputError as error:
            raise glade.InputError(f"template line {number}, {line!r}: {error}") from None
    if not lines:
        raise glade.InputError("the template has no U line, so it gives no features")
    return Template(text, tuple(columns), tuple(dict.fromkeys(lines)), learns_transitions)


def template_text(template: str | Path | None, columns: int) -> str:
    """The text for the `template` option, which is a file, the text itself or None."""
    if template is None:
        return default_template(columns)
    if isinstance(template, str) and (_MACRO.search(template) or "\n" in template):
        return template
    try:
        return Path(template).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise glade.InputError(f"cannot read the template {template}: {error}") from None


def default_template(columns: int) -> str:
    """Windows over the words in column 0 and over the tags in the others, and the word's spelling."""

    def runs(column: int, length: int, reach: int) -> list[str]:
        starts = range(-reach, reach - length + 2)
        return ["/".join(f"%x[{start + k},{column}]" for k in range(length)) for start in starts]

    patterns = ["bias", *runs(0, 1, 2), *runs(0, 2, 1), "%suffix3[0,0]", "%shape[0,0]"]
    if columns == 1:  # with no tags to lean on, spelling must carry unknown words
        patterns += ["%lower[0,0]", "%prefix3[0,0]", "%suffix2[0,0]", "%shape[-1,0]", "%shape[1,0]"]
    for column in range(1, columns):
        patterns += [pattern for length in (1, 2, 3) for pattern in runs(column, length, 2)]
    return "".join(f"U{number:02}:{pattern}\n" for number, pattern in enumerate(patterns)) + "B\n"


def _unigram(line: str, columns: Sequence[str]) -> Line:
    if re.search(r"%\w*\[", _MACRO.sub("", line)):
        raise glade.InputError("a macro must look like %x[offset,column]")
    macros = []
    for view, offset, column in _MACRO.findall(line):
        if view not in _VIEWS:
            raise glade.unknown_name("macro", view, _VIEWS)
        if abs(int(offset)) > MAX_OFFSET:
            raise glade.InputError(f"an offset can be at most {MAX_OFFSET}")
        if column.isdecimal() and int(column) >= len(columns):
            raise glade.InputError(f"no column {column}; from 0, the token columns are {', '.join(columns)}")
        if not column.isdecimal() and column not in columns:
            raise glade.unknown_name("token column", column, columns)
        macros.append((int(offset), Field(columns[int(column)] if column.isdecimal() else column, view)))
    return Line(line, tuple(macros))


class _CharacterKinds(dict[int, str]):
    """A word's shape is its kinds of character without repeats: `Aa-0` for `Covid-19`."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        kind = "A" if letter.isupper() else "a" if letter.isalpha() else "0" if letter.isdigit() else letter
        return self.setdefault(code, kind)


_KINDS = _CharacterKinds()
