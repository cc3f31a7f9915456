import duckdb
import numpy as np
import pyarrow as pa
import pytest

import glade


@pytest.fixture(scope="session")
def sql():
    """Rows from DuckDB, which sees the frame as `t`."""
    connection = duckdb.connect(config={"threads": 1})

    def rows(query, frame):
        connection.register("t", frame)
        return connection.execute(query).fetchall()

    yield rows
    connection.close()


@pytest.fixture(scope="session")
def generated():
    """Makes a seeded table with a column of each type, and gaps in all of them."""

    def table(rows, seed):
        random = np.random.default_rng(seed)

        def gappy(values):
            # The first row always has gaps, so that every table compiles to the same kernels.
            absent = (random.random(rows) < random.choice([0.0, 0.2, 0.9])) | (np.arange(rows) == 0)
            return pa.array(values, mask=absent)

        return pa.table(
            {
                "key": gappy(random.integers(0, 5, rows)),
                "float": gappy(np.round(random.normal(random.choice([0, 1e6]), 3, rows), 1)),
                "int": gappy(random.integers(-20, 20, rows) * random.choice([1, 10**9])),
                "text": gappy(random.choice(["", "a", "B", "ab", "é", "日本", "z"], rows)),
                "date": gappy(random.integers(-50, 50, rows).astype("datetime64[D]")),
            }
        )

    return table


@pytest.fixture(scope="session")
def answers():
    """A GLA's value on a frame, and its value for each key, under some split of the rows."""

    def run(gla, frame, workers=2, chunk_rows=None, key="key"):
        with glade.Engine(workers, chunk_rows=chunk_rows) as engine:
            groups = engine.run(glade.GroupBy(key, gla), frame).value
            by_key = dict(zip(groups[key].to_pylist(), groups["value"].to_pylist(), strict=True))
            return engine.run(gla, frame).value, by_key

    return run
