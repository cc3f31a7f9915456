"""Aggregates against DuckDB and Polars, each with the data already in its own memory."""

import datetime
import functools
import shutil
import subprocess
import sysconfig
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import glade
import glas
from bench import Bench, Contender, case
from bench.session import Skip

ROWS = 18_000_000
Q1_CUTOFF = datetime.date(1998, 9, 2)
Q1_FLAGS = ["l_returnflag", "l_linestatus"]
Q1_NUMBERS = ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]
Q1_SQL = f"""
    select sum(l_quantity), sum(l_extendedprice), sum(l_extendedprice * (1 - l_discount)),
        sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
        avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
    from t where l_shipdate <= date '{Q1_CUTOFF}'
    group by l_returnflag, l_linestatus order by l_returnflag::text, l_linestatus::text
"""


class Loaded:
    """One frame in all three systems. The peers hold text as enums, which is their fastest form."""

    def __init__(self, frame: pa.Table, stored: glade.Table | None = None) -> None:
        import duckdb

        try:
            import polars
        except ImportError:
            raise Skip("polars is not installed") from None
        texts = [field.name for field in frame.schema if pa.types.is_dictionary(field.type)]
        words = {name: frame[name].chunk(0).dictionary.sort() for name in texts}
        self.table = glade.as_table(frame) if stored is None else stored
        self.pl: Any = polars
        self.frame = polars.DataFrame(frame).cast(
            {name: polars.Enum(polars.Series(words[name])) for name in texts}
        )
        self.duckdb = duckdb.connect(config={"threads": glade.usable_cores()})
        for name in texts:
            self.duckdb.register("words", pa.table({"word": words[name]}))
            self.duckdb.execute(f"create type {name}_word as enum (from words)")
        columns = (
            f'"{name}"::{name}_word as "{name}"' if name in texts else name for name in frame.column_names
        )
        self.duckdb.from_arrow(frame).select(", ".join(columns)).to_table("t")

    def contenders(self, gla: glade.GLA, sql: str, polars: Callable[[Any], Any]) -> dict[str, Any]:
        """`polars` turns a lazy frame into a query, which runs on each of its two engines."""
        return {
            "glade": lambda: glade.run(gla, self.table).value,
            "DuckDB": Contender(lambda: self.duckdb.sql(sql).to_arrow_table(), "duckdb"),
            **{
                f"Polars {engine}": Contender(
                    functools.partial(polars(self.frame.lazy()).collect, engine=engine), "polars"
                )
                for engine in ("in-memory", "streaming")
            },
        }


def relative_gap(found: Any, expected: Any) -> float:
    return float(np.max(np.abs(np.asarray(found, float) / expected - 1)))


class PricingSummary(glade.GLA):
    """TPC-H's first query, as a user would write it."""

    def init(self) -> dict[str, Any]:
        return {
            name: glade.Additive() for name in ("quantity", "price", "net", "charge", "discount", "orders")
        }

    @glade.row_kernel
    def accumulate(state: Any, row: Any) -> None:
        if row.l_shipdate <= Q1_CUTOFF:
            net = row.l_extendedprice * (1 - row.l_discount)
            state.quantity += row.l_quantity
            state.price += row.l_extendedprice
            state.net += net
            state.charge += net * (1 + row.l_tax)
            state.discount += row.l_discount
            state.orders += 1

    def terminate(self, state: glade.State) -> tuple[Any, ...]:
        means = (total / state.orders for total in (state.quantity, state.price, state.discount))
        return state.quantity, state.price, state.net, state.charge, *means, state.orders


def lineitem(bench: Bench) -> pa.Table:
    program = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts"))
    if program is None:
        raise Skip("tpchgen-cli is not installed")
    options = [
        f"--scale-factor={bench.size(full=3, quick=0.01)}",
        "--tables=lineitem",
        f"--output-dir={bench.folder}",
    ]
    subprocess.run([program, "parquet", *options], check=True, capture_output=True)
    names = [*Q1_FLAGS, *Q1_NUMBERS, "l_shipdate"]
    frame = pyarrow.parquet.read_table(bench.folder / "lineitem.parquet", columns=names)
    columns = {name: frame[name].cast(pa.string()).dictionary_encode() for name in Q1_FLAGS}
    columns |= {name: frame[name].cast(pa.float64()) for name in Q1_NUMBERS}
    return pa.table(columns | {"l_shipdate": frame["l_shipdate"]}).unify_dictionaries().combine_chunks()


@case
def tpch_q1(bench: Bench) -> None:
    """TPC-H Q1 as a user's row kernel, and that kernel against a hand-written loop."""
    loaded = Loaded(lineitem(bench))
    pl = loaded.pl
    quantity, price, discount, tax = map(pl.col, Q1_NUMBERS)
    net = price * (1 - discount)
    outputs = [quantity.sum(), price.sum(), net.sum(), (net * (1 + tax)).sum()]
    outputs += [quantity.mean(), price.mean(), discount.mean(), pl.len()]

    def with_polars(frame: Any) -> Any:
        groups = frame.filter(pl.col("l_shipdate") <= Q1_CUTOFF).group_by(Q1_FLAGS)
        return groups.agg(one.alias(str(n)) for n, one in enumerate(outputs)).sort(Q1_FLAGS).drop(Q1_FLAGS)

    def numbers(result: Any) -> np.ndarray:
        table = pa.table(result)
        return np.array(table["value"].flatten() if "value" in table.column_names else table.columns, float)

    contenders = loaded.contenders(glade.GroupBy(Q1_FLAGS, PricingSummary()), Q1_SQL, with_polars)
    expected = numbers(contenders["DuckDB"].run())
    bench.compare(
        f"TPC-H Q1, {loaded.table.rows:,} rows",
        contenders,
        score=lambda result: relative_gap(numbers(result), expected),
        accept=lambda gap: gap < 1e-9,
        score_name="gap",
        target=3,
    )

    last_day = np.datetime64(Q1_CUTOFF).astype(np.int64)
    totals = expected[[0, 1, 2, 3]].sum(axis=1)
    # In memory the kernel tests each float for NaN, which the hand-written loop does not.
    stored = glade.import_table(loaded.table, bench.folder / "stored", shuffle=False)
    for place, table in {"in memory": loaded.table, "stored": stored}.items():
        ours = functools.partial(glade.run, PricingSummary(), table, workers=1)
        arrays = [glade.read_only(table[name].values) for name in Q1_NUMBERS]
        days = glade.read_only(table["l_shipdate"].values).view(np.int64)
        bench.compare(
            f"Q1's sums without groups, on one core, {place}",
            {
                "glade row kernel": ours,
                "hand-written numba loop": functools.partial(sums_by_hand, days, last_day, *arrays),
            },
            score=lambda sums: relative_gap(getattr(sums, "value", sums)[:4], totals),
            accept=lambda gap: gap < 1e-9,
            score_name="gap",
            target=1 / 1.2,
        )


@glade.jit
def sums_by_hand(days: Any, last_day: int, quantity: Any, price: Any, discount: Any, tax: Any) -> Any:
    quantities = prices = nets = charges = discounts = orders = 0.0
    for i in range(len(days)):
        if days[i] <= last_day:
            net = price[i] * (1 - discount[i])
            quantities += quantity[i]
            prices += price[i]
            nets += net
            charges += net * (1 + tax[i])
            discounts += discount[i]
            orders += 1
    return quantities, prices, nets, charges, discounts, orders


@case
def many_groups(bench: Bench) -> None:
    """A mean over 600,000 groups, with keys that count from zero and with keys that are scattered."""
    rows, groups = bench.size(full=(ROWS, 600_000), quick=(60_000, 2_000))
    random = np.random.default_rng(0)
    dense, values = random.integers(0, groups, rows), random.lognormal(size=rows)
    scattered = np.sort(random.integers(0, 2**62, groups))[dense]
    loaded = Loaded(pa.table({"dense": dense, "scattered": scattered, "x": values}))
    expected = np.bincount(dense, values)[np.unique(dense)] / np.unique(dense, return_counts=True)[1]

    def gap(result: Any) -> float:
        keys, means = (column.to_numpy() for column in pa.table(result).columns)
        return relative_gap(means[np.argsort(keys)], expected)

    for key in ("dense", "scattered"):
        query = functools.partial(lambda key, frame: frame.group_by(key).agg(loaded.pl.mean("x")), key)
        bench.compare(
            f"mean of {rows:,} rows in {groups:,} groups, {key} keys",
            loaded.contenders(
                glade.GroupBy(key, glas.Mean("x")), f"select {key}, avg(x) from t group by 1", query
            ),
            score=gap,
            accept=lambda gap: gap < 1e-9,
            score_name="gap",
            target=2,
        )
