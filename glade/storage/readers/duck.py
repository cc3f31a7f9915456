"""The DuckDB connection that sniffs dialects and parses dates."""

import functools
from typing import Any


def duckdb_cursor() -> Any:
    """A cursor for one thread's use."""
    return _connection().cursor()


@functools.cache
def _connection() -> Any:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "threads": 1})
