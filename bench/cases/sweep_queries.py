"""A sweep of `glade run` and `glade info` on a Parquet file, against the same query in a script."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import Bench, Contender, case
from bench.commands import glade_command, python, write_config, write_flat_file
from bench.evaluator import relative_error

SCRIPTS = {
    "duckdb": "import duckdb, sys; _, source, query, target = sys.argv; "
    "t = duckdb.read_parquet(source); duckdb.sql(query).write_parquet(target)",
    "polars": "import polars, sys; _, source, query, target = sys.argv; "
    "t = polars.scan_parquet(source); polars.sql(query).sink_parquet(target)",
}
DESCRIBE = "import polars, sys; print(polars.scan_parquet(sys.argv[1]).describe(None)['x'][2])"

OWN_GLA = """
import glade

class Ratio(glade.GLA):
    def init(self):
        return {"money": glade.Additive(), "units": glade.Additive()}

    @glade.row_kernel
    def accumulate(state, row):
        state.money += row.x * row.few
        state.units += row.few

    def terminate(self, state):
        return state.money / state.units
"""

# Our [gla] table, the query, and the relative error allowed against DuckDB's answer.
QUERIES: dict[str, tuple[dict[str, Any], str, float]] = {
    "a user's row kernel": ({"name": "own.py:Ratio"}, "select sum(x * few) / sum(few) as value from t", 1e-9),
    "count where": (
        {"name": "count", "where": "x < 0.3"},
        "select count(*) as value from t where x < 0.3",
        0,
    ),
    "distinct": ({"name": "distinct", "column": "many"}, "select count(distinct many) as value from t", 0.03),
    "median": ({"name": "quantiles", "column": "x", "q": 0.5}, "select median(x) as value from t", 0.01),
    "mean by a key for every 10 rows": (
        {"name": "mean", "column": "x", "by": "many"},
        "select many, avg(x) as value from t group by many",
        1e-9,
    ),
}


@case
def sweep_queries(bench: Bench) -> None:
    """Aggregates from a generated Parquet file to another, as whole programs, and `glade info`."""
    (bench.folder / "own.py").write_text(OWN_GLA)
    for rows in bench.size(full=[1_000, 1_000_000, 20_000_000], quick=[1_000]):
        rng = np.random.default_rng(0)
        keys = {"few": rng.integers(7, size=rows), "many": 1_000_003 * rng.integers(rows // 10, size=rows)}
        x = rng.random(rows)
        source = write_flat_file([{"x": x, **keys}], bench.folder / "rows.parquet")
        for name in bench.size(full=list(QUERIES), quick=["a user's row kernel"]):
            _compare_query(bench, source, rows, name)
        _compare_info(bench, source, rows, x.mean())


def _compare_query(bench: Bench, source: Path, rows: int, name: str) -> None:
    import duckdb
    import pyarrow.parquet

    (gla, query, allowed), target = QUERIES[name], bench.folder / "answer.parquet"
    reference: Any = duckdb.read_parquet(str(source)).query("t", query)
    expected = np.sort(reference.fetchnumpy()["value"])
    config = write_config(bench.folder / "job.toml", data={"path": source}, gla=gla, output={"table": target})
    ours = partial(glade_command, "run", config)
    peers = {
        peer: Contender(partial(python, "-c", script, source, query, target), peer)
        for peer, script in SCRIPTS.items()
    }

    def error(_: Any) -> float:
        found = pyarrow.parquet.read_table(target)["value"]
        target.unlink()
        return relative_error(np.sort(found), expected)

    states = {"later runs": Contender(ours)}
    if rows > 1_000_000:  # touching the file makes the next run convert it again
        states["first run"] = Contender(ours, before=partial(os.utime, source))
    elif rows == 1_000 and not bench.quick:
        states["compiling"] = Contender(partial(ours, cache=bench.folder / name), once=True)
    for state, contender in states.items():
        bench.compare(
            f"glade run, {name}, {rows:,} rows, {state}",
            {"glade": contender, **peers},
            score=error,
            accept=float(allowed).__ge__,
            score_name="error",
            repeats=1,
        )


def _compare_info(bench: Bench, source: Path, rows: int, mean: float) -> None:
    def ours() -> float:
        return json.loads(glade_command("info", source, "--json").stdout)["columns"][0]["mean"]

    bench.compare(
        f"glade info, {rows:,} rows, later runs",
        {"glade": ours, "polars": Contender(lambda: float(python("-c", DESCRIBE, source).stdout), "polars")},
        score=lambda found: relative_error(found, mean),
        accept=lambda error: error < 1e-9,
        score_name="error",
        repeats=1,
    )
