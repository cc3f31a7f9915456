"""How to read a source: `import_table`'s keywords, checked. Their defaults and help are in its signature."""

import codecs
from dataclasses import dataclass

from ..errors import InputError, unknown_name
from .columns import SCALAR_TYPES

FORMATS = ("csv", "parquet", "libsvm", "conll", "npy")
CONVENTIONS = DECIMAL_POINT, DECIMAL_COMMA, DAY_FIRST, MONTH_FIRST = (
    "decimal point",
    "decimal comma",
    "day first",
    "month first",
)


@dataclass(frozen=True)
class ReadOptions:
    format: str | None
    columns: list[str] | None
    types: dict[str, str] | None
    delimiter: str | None
    decimal: str | None
    thousands: str | None
    header: bool | None
    skip_rows: int | None
    skip_footer: int | None
    missing: list[str] | None
    date_format: str | None
    conventions: list[str] | None
    encoding: str
    index_base: int | None
    float32: bool
    like: dict[str, str] | None
    shuffle: bool
    seed: int

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise unknown_name("format", self.format, FORMATS)
        for type_name in (self.types or {}).values():
            if type_name not in SCALAR_TYPES:
                raise unknown_name("column type", type_name, SCALAR_TYPES)
        for name in ("columns", "missing", "conventions"):
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be a list of strings, not one string")
        for convention in set(self.conventions or ()) - set(CONVENTIONS):
            raise unknown_name("convention", convention, CONVENTIONS)
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"delimiter must be one character, such as ';', not {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands is not None and self.thousands not in {*".,' _"} - {self.decimal}:
            raise InputError("thousands must be one of . , ' _ or a space, and differ from decimal")
        if self.index_base not in (None, 0, 1):
            raise InputError(f"index_base must be 0 or 1, not {self.index_base!r}")
        if min(self.seed, self.skip_rows or 0, self.skip_footer or 0) < 0:
            raise InputError("seed, skip_rows and skip_footer cannot be negative")
        try:
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))
        except LookupError:
            raise InputError(
                f"unknown encoding {self.encoding!r}; try 'utf-8', 'cp1252' or 'utf-16'"
            ) from None

    def fixed_types(self) -> dict[str, str]:
        """The types that are not left to the values. What was text stays text, even if it is all digits."""
        texts = {name: "text" for name, type_name in (self.like or {}).items() if type_name == "text"}
        return texts | (self.types or {})

    def select(self, names: list[str]) -> list[str]:
        """Which of a source's columns are wanted."""
        for name in [*(self.columns or ()), *(self.types or ())]:
            if name not in names:
                raise unknown_name("column", name, names)
        return names if self.columns is None else list(dict.fromkeys(self.columns))
