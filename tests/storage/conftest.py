import pytest

import glade
from glade.storage.readers import blocks, conll, csv, libsvm


def in_source_order(table):
    """The table's values as Python lists, read without the product's own reordering."""
    order = range(table.rows) if table.source_rows is None else table.source_rows.argsort()
    values = {}
    for name, column in table.columns.items():
        if column.type == "sparse":
            rows = column.to_scipy().toarray().tolist()
        else:
            rows = column.values.tolist() if column.type == "dense" else column.to_arrow().to_pylist()
        values[name] = [rows[row] for row in order]
    return values


@pytest.fixture
def contents():
    return in_source_order


@pytest.fixture
def load(tmp_path):
    """Import text or bytes as a file of that name, and return the table."""

    def load(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return glade.import_table(tmp_path / name, tmp_path / "table", **options)

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few kilobytes cross many block boundaries."""
    monkeypatch.setattr(blocks, "_FIRST_BLOCK_BYTES", 257)
    monkeypatch.setattr(csv, "_BLOCK_BYTES", 1021)
    monkeypatch.setattr(conll, "_BLOCK_BYTES", 1021)
    monkeypatch.setattr(libsvm, "_BLOCK_BYTES", 1021)
