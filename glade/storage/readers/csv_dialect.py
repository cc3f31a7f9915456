"""How a CSV file is laid out. DuckDB's sniffer proposes dialects, and the first rows decide."""

import contextlib
import csv
import itertools
import re
import tempfile
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..limits import MAX_CSV_LINE_BYTES
from ..memory import refuse_repeated_names
from ..options import ReadOptions
from .base import check_width, open_text
from .blocks import too_long
from .duck import duckdb_cursor

# In any column but a text one.
MISSING_SPELLINGS = frozenset(
    ("", "?", "-", ".", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NaT", "\\N")
) | {"null", "NULL", "Null", "None", "none", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}

_SAMPLE_LINES = 200
_JUDGED_ROWS = 32
_SAMPLE_CHARACTERS = 1 << 18
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[-+\d.,/:eETZ ]*")
# In brackets, with a symbol, an abbreviation, a currency code, or a span of time.
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/^²³$€£¥₹µ].*|[kKMGcmnh]?(?:[gmslLtJNVWABK]|Hz|Pa|Wh|mol|cal|bar)|[A-Z]{3}"
    r"|lbs?|oz|ft|in|mi|mph|ppm|rpm|bpm|mmHg|deg|pcs|(?:count|unit|year|yr|month|week|day|hour|h|min|sec)s?"
)
# No one of the sniffer's modes is right on titles, decimal commas and ragged rows alike.
_SNIFFER_MODES = ("", ", ignore_errors = true", ", null_padding = true, strict_mode = false")


@dataclass(frozen=True)
class Dialect:
    """`escape` comes before a quote inside quotes. The data, `first_rows` on, begins at the byte `start`."""

    delimiter: str
    quote: str
    escape: str
    names: list[str]
    unnamed: set[str]
    start: int
    notes: list[str]
    first_rows: list[list[str]]

    @property
    def marks(self) -> tuple[int, int, int]:
        return ord(self.delimiter), ord(self.quote), ord(self.escape)

    def samples(self) -> dict[str, list[str]]:
        rows = [row for row in self.first_rows if len(row) == len(self.names)]
        return {name: [row[number] for row in rows] for number, name in enumerate(self.names)}


@dataclass(frozen=True)
class _Row:
    """Lines `first` to `after` of the sample."""

    cells: list[str]
    first: int
    after: int

    @property
    def has_numbers(self) -> bool:
        return any(map(_NUMBER_OR_DATE.fullmatch, self.cells))


def find_dialect(file: Path, options: ReadOptions) -> Dialect:
    lines, skipped = _first_lines(file, options), options.skip_rows or 0
    proposals = _propose(lines[skipped:], options.delimiter)
    samples = {proposal: _split(lines, skipped, *proposal) for proposal in proposals}
    marks, rows = max(samples.items(), key=lambda item: _regularity(item[1], item[0][0], lines))
    if not rows:
        raise InputError(f"{file} holds no rows that can be read as CSV")

    notes = []
    if options.skip_rows is None and (titles := _count_titles(rows, options.header)):
        rows = rows[titles:]
        notes.append(
            f"{file}: skipped {rows[0].first} line(s) above the table, from {lines[0].strip()[:60]!r}"
        )
    top, body = rows[0], rows[1:]
    check_width(len(top.cells), f"{file}, line {top.first + 1}")
    has_header = _is_header(top, body) if options.header is None else options.header
    if options.header is None and not has_header:
        notes.append(
            f"{file}: line {top.first + 1} is read as data; if it names the columns, set header = true"
        )
    given = top.cells if has_header else [""] * len(top.cells)
    if body and all(row.cells[len(given) :] == [""] for row in body):  # a delimiter ends every row
        given = [*given, ""]
    after = top.after if has_header else top.first
    if has_header and _gives_units(
        body, [options.fixed_types().get(name) for name in given], options.missing or []
    ):
        units, *body = body
        after = units.after
        notes.append(
            f"{file}: skipped line {units.first + 1}, which seems to give the columns' units; "
            "if it is data, list its words in the option missing, or make their columns text in types"
        )
    names = [unicodedata.normalize("NFC", name) or f"column{number}" for number, name in enumerate(given)]
    refuse_repeated_names(names, f"{file}, line {top.first + 1},")
    start = sum(len(line.encode()) for line in lines[:after])
    unnamed = {name for name, cell in zip(names, given, strict=True) if has_header and not cell}
    data = body if has_header else rows
    data = data[: max(0, min(len(data) - (options.skip_footer or 0), _JUDGED_ROWS))]
    return Dialect(*marks, names, unnamed, start, notes, [row.cells for row in data])


def _first_lines(file: Path, options: ReadOptions) -> list[str]:
    lines: list[str] = []
    sampled = characters = 0
    with open_text(file, options.encoding) as text:
        while line := text.readline(MAX_CSV_LINE_BYTES + 1):
            lines.append(line)
            if len(line) > MAX_CSV_LINE_BYTES:
                raise too_long(f"{file}, line {len(lines)}", MAX_CSV_LINE_BYTES)
            if "\0" in line:
                raise InputError(f"{file}, line {len(lines)}: not text; if it is UTF-16, set encoding")
            if len(lines) > (options.skip_rows or 0):
                sampled, characters = sampled + bool(line.strip()), characters + len(line)
            if sampled >= _SAMPLE_LINES or (characters > _SAMPLE_CHARACTERS and not 0 < sampled < 4):
                break
    return lines


def _propose(lines: list[str], delimiter: str | None) -> list[tuple[str, str, str]]:
    """Delimiters, each with a quote and an escape. Of equally good ones, the first wins."""
    # The sniffer takes decimal commas for delimiters when no header shows otherwise, so ';' is always tried.
    delimiters, text = [delimiter] if delimiter else [",", ";"], "".join(lines)
    sniffed = _sniff(lines) if any(mark in text for mark in "\t|\\") else []  # else it has nothing to add
    delimiters += [found for found, _ in sniffed if delimiter is None and len(found) == 1]
    if delimiter is None and not any(mark in "".join(lines[:1]) for mark in ",;"):
        # Quoted line breaks can defeat the sniffer.
        delimiters += [mark for mark in "\t|" if mark in "".join(lines[:1])]
    backslashes = any(escape == "\\" for _, escape in sniffed)
    return [
        (delimiter, quote, escape)
        for delimiter in dict.fromkeys(delimiters)
        for quote in _quotes(text, delimiter)
        for escape in [quote] + ["\\"] * backslashes
    ]


def _quotes(text: str, delimiter: str) -> list[str]:
    """Single quotes come first only where they are the rule: an apostrophe may begin any later cell."""
    if "'" not in text or re.search(f'(^|{re.escape(delimiter)}) ?"', text, re.MULTILINE):
        return ['"']
    edge = re.escape(delimiter) + "\r\n"
    enclosed = re.findall(f"(?<![^{edge}]) ?'[^']*' ?(?![^{edge}])", text)
    return ["'", '"'] if 2 * len(enclosed) > text.count("\n") else ['"', "'"]


def _sniff(lines: list[str]) -> list[tuple[str, str]]:
    """DuckDB's pairs of delimiter and escape."""
    import duckdb

    found = []
    with tempfile.NamedTemporaryFile(suffix=".csv") as sample, duckdb_cursor() as cursor:
        # The sniffer is slow on very many columns, and the start of a line shows its dialect.
        sample.write("\n".join(line[:2000].rstrip("\r\n") for line in lines if line.strip()).encode())
        sample.flush()
        for mode in _SNIFFER_MODES:
            query = f"""select Delimiter, Escape from sniff_csv(?, all_varchar = true, quote = '"'{mode})"""
            with contextlib.suppress(duckdb.Error):
                found.append(cursor.execute(query, [sample.name]).fetchone())
    return found


def _split(lines: list[str], skipped: int, delimiter: str, quote: str, escape: str) -> list[_Row]:
    """The rows that are not blank, up to the first that is malformed."""
    rules: dict[str, Any] = {
        "quotechar": quote,
        "escapechar": None if escape == quote else escape,
        "skipinitialspace": True,
    }
    trimmed = (re.sub(f"{quote} +(?={re.escape(delimiter)}|\r|$)", quote, line) for line in lines[skipped:])
    reader, rows, first = csv.reader(trimmed, delimiter=delimiter, strict=True, **rules), [], skipped
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(_Row(stripped, first, skipped + reader.line_num))
            first = skipped + reader.line_num
    except csv.Error:
        pass  # the parser proper reports it with its place, unless it is only the end of the sample
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells, and the rows that have it."""
    return max(Counter(len(row.cells) for row in rows).items(), key=lambda item: item[::-1], default=(1, 0))


def _regularity(rows: list[_Row], delimiter: str, lines: list[str]) -> tuple[int, int, bool]:
    width, _ = _usual_width(rows)
    if width == 1:
        return 0, len(rows[0].cells) if rows else 0, delimiter == ","
    # Lines rather than rows, of which a wrong delimiter makes more where quoted text has line breaks.
    regular = (line for row in rows if len(row.cells) == width for line in lines[row.first : row.after])
    count = sum(bool(line.strip()) for line in regular)
    # Commas also occur inside numbers and sentences, so another delimiter that does as well is the real one.
    return count, len(rows), delimiter != ","


def _is_header(top: _Row, body: list[_Row]) -> bool:
    return not top.has_numbers or _names_numbers(top, body)


def _names_numbers(top: _Row, body: list[_Row]) -> bool:
    """Whether a word stands above a column of numbers, which no row of data would do."""
    return any(_stands_above_numbers(name, column, body) for column, name in enumerate(top.cells))


def _stands_above_numbers(cell: str, column: int, body: list[_Row]) -> bool:
    if cell in MISSING_SPELLINGS or _NUMBER_OR_DATE.fullmatch(cell):
        return False
    below = {cell for row in body for cell in row.cells[column : column + 1]} - MISSING_SPELLINGS
    return bool(below) and all(map(_NUMBER_OR_DATE.fullmatch, below))


def _gives_units(body: list[_Row], types: list[str | None], missing: list[str]) -> bool:
    """Whether the first row has words above numbers, one a known unit, and otherwise gaps or remarks."""
    if len(body) < 3 or not 1 < len(body[0].cells) == len(types):
        return False
    words = {
        n: cell
        for n, cell in enumerate(body[0].cells)
        if cell not in MISSING_SPELLINGS and cell not in missing
    }
    units = {
        n for n, word in words.items() if types[n] != "text" and _stands_above_numbers(word, n, body[1:])
    }
    is_remark = {n for n, word in words.items() if word[0] + word[-1] in ("()", "[]")}
    is_value = any(re.search(r"^\W*\d|^[-+]?inf", word, re.IGNORECASE) for word in words.values())
    is_known = any(_UNIT.fullmatch(words[n]) for n in units)
    return is_known and words.keys() <= units | is_remark and not is_value


def _groups_columns(rows: list[_Row]) -> bool:
    """Whether the first row only has headings over groups of columns, with the real header below it."""
    if len(rows) < 3 or not rows[0].cells[0] or all(rows[0].cells[:-1]) or not all(rows[1].cells):
        return False
    # One word above numbers may be a stray cell in the first row of data.
    named = sum(_stands_above_numbers(cell, column, rows[2:]) for column, cell in enumerate(rows[1].cells))
    return named > 1 and not (rows[0].has_numbers or rows[1].has_numbers)


def _count_titles(rows: list[_Row], header: bool | None) -> int:
    """The rows above the table. None where they might be data: the parser then names the odd line."""
    width, _ = _usual_width(rows)

    def is_lone(row: _Row) -> bool:
        return not any(row.cells[1:])

    # Spreadsheets pad a title to the table's width.
    full = (n for n, row in enumerate(rows) if len(row.cells) == width and not is_lone(row))
    count = next(full, 0)
    count += _groups_columns(rows[count:])
    titles, top, body = rows[:count], rows[count], rows[count + 1 :]
    if header is False or not titles or not body or not _is_header(top, body):
        return sum(1 for _ in itertools.takewhile(lambda row: row.cells[0].startswith("#"), titles))
    if all(row.cells[0].startswith("#") or (is_lone(row) and not row.has_numbers) for row in titles):
        return count
    is_a_table = any(
        len(a.cells) == len(b.cells) > 1 and b.has_numbers for a, b in itertools.pairwise(titles)
    )
    return count if _names_numbers(top, body) and not top.has_numbers and not is_a_table else 0
