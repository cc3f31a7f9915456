"""The ways in: any data as a table."""

from typing import Any

from .memory import table_in_memory
from .table import Table


def as_table(data: Any, **options: Any) -> Table:
    """A table, a table folder, source files (converted once into the cache), a frame or a dict of arrays."""
    return data if isinstance(data, Table) else table_in_memory(data)
