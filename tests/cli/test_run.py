import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glade

REVENUE = """
from dataclasses import dataclass

import glade
from revenue_rates import TAX


@dataclass
class Revenue(glade.GLA):
    discount: float = 0.0

    def init(self):
        return {"money": glade.Additive()}

    def accumulate(self, state, chunk):
        state.money += (chunk.price * chunk.quantity).sum()

    def terminate(self, state):
        return state.money * (1 - self.discount) * TAX
"""


def test_json_is_one_strict_object(run, sales):
    result = run('[gla]\nname = "mean"\ncolumn = "price"', "--json").json
    assert result["value"] == result["low"] == result["high"] == pytest.approx(sales.price.mean())
    assert (result["exact"], result["rows"], result["rows_read"]) == (True, 600, 600)
    assert result["seconds"] > 0
    assert run('[gla]\nname = "mean"\ncolumn = "price"\nwhere = "price < 0"', "--json").json["value"] is None


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_groups_of_filtered_rows_reach_the_table(run, sales, ending):
    text = '[gla]\nname = "sum"\ncolumn = "price"\nby = "shop"\nwhere = "quantity > 2"\n'
    text += f'[output]\ntable = "t.{ending}"'
    expected = pytest.approx(sales[sales.quantity > 2].groupby("shop").price.sum().to_dict())
    assert {row["shop"]: row["value"] for row in run(text, "--json").json["value"]} == expected
    written = pd.read_csv("t.csv") if ending == "csv" else pd.read_parquet("t.parquet")
    assert dict(zip(written.shop, written.value, strict=True)) == expected


def test_several_glas_share_one_scan(run, sales):
    text = '[[gla]]\nname = "count"\n[[gla]]\nname = "max"\ncolumn = "price"\n[output]\ntable = "t.csv"'
    result = run(text, "--json").json
    assert result["value"] == [600, sales.price.max()]
    assert result["rows_read"] == 600
    assert pd.read_csv("t.csv").values.tolist() == [["count", 600], ["max of price", sales.price.max()]]


@pytest.mark.parametrize("by", ["", 'by = "returned"'])
@pytest.mark.parametrize(
    "options",
    [
        'name = "quantiles"\ncolumn = "price"',
        'name = "histogram"\ncolumn = "price"',
        'name = "top_k"\ncolumn = "shop"',
        'name = "covariance"\ncolumns = ["price", "quantity"]',
        'name = "sample"',
    ],
)
def test_every_shape_of_value_is_printed_and_saved(run, sales, options, by):
    text = f'[gla]\n{options}\n{by}\n[output]\ntable = "t.csv"'
    assert run(text, "--json").json["value"]
    printed = run(text)
    assert re.search(r"\d\.\d|north", printed.out.rpartition("(")[0]) and "array(" not in printed.out
    assert len(pd.read_csv("t.csv")) > 0


def test_a_gla_in_a_file_takes_options_and_imports_its_neighbours(run, sales):
    Path("my_revenue.py").write_text(REVENUE)
    Path("revenue_rates.py").write_text("TAX = 1.2")
    result = run('[gla]\nname = "my_revenue.py:Revenue"', "--json", "--set", "gla.discount=0.5").json
    assert result["value"] == pytest.approx(0.6 * (sales.price * sales.quantity).sum())


def test_text_stays_text_in_csv_terminal_and_report(run):
    names = ["=1+1", "<script>alert(1)</script>", "\x1b[2J[bold]", "@x", "-2+3", "$a^$", "-1"]
    pd.DataFrame({"name": names, "=x": 1.0}).to_parquet("odd.parquet")
    text = '[gla]\nname = "count"\nby = "name"\n[output]\ntable = "t.csv"\nreport = "r.html"'
    printed = run(text, data="odd.parquet").out
    assert "\x1b" not in printed and "\\x1b[2J[bold]" in printed
    with Path("t.csv").open() as file:
        cells = {row["name"] for row in csv.DictReader(file)}
    assert cells == {"'=1+1", names[1], names[2], "'@x", "'-2+3", "$a^$", "-1"}
    page = Path("r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page


def test_the_report_shows_bounds_tightening(run):
    glade.import_table({"x": np.random.default_rng(0).exponential(size=200_000)}, "x.glade")
    text = '[gla]\nname = "mean"\ncolumn = "x"\n[run]\nerror = 0.02\n[output]\nreport = "r.html"'
    result = run(text, "--json", data="x.glade").json
    assert not result["exact"] and result["low"] < result["value"] < result["high"]
    assert "<figcaption>mean of x" in Path("r.html").read_text()


def test_a_model_output_for_an_aggregate_still_prints_the_answer(run, sales):
    outcome = run('[gla]\nname = "count"\n[output]\nmodel = "m.npz"')
    assert outcome.code == 2 and "600" in outcome.out and "not a model" in outcome.err


def test_unlike_results_are_stacked_without_loss(run, sales):
    text = """
        [[gla]]
        name = "histogram"
        column = "price"
        bins = [0, 5, 10]
        [[gla]]
        name = "max"
        column = "price"
        [[gla]]
        name = "top_k"
        column = "shop"
        k = 1
        [output]
        table = "t.parquet"
    """
    assert run(text).code == 0
    written = pd.read_parquet("t.parquet")
    assert written.counts[:2].tolist() == np.histogram(sales.price, [0, 5, 10])[0].tolist()
    assert written.edges[:3].tolist() == [0, 5, 10]
    assert written.value[3:].tolist() == [str(sales.price.max()), sales.shop.mode()[0]]


def test_a_table_needs_no_writable_cache(run, monkeypatch):
    glade.import_table({"x": np.arange(5.0)}, "x.glade")
    monkeypatch.setenv("GLADE_CACHE", "job.toml/cache")
    assert run('[gla]\nname = "sum"\ncolumn = "x"', "--json", data="x.glade").json["value"] == 10


def test_an_output_may_replace_the_warm_start_but_not_the_validation_file(run, sales):
    sales.to_csv("held.csv", index=False)
    before, job = Path("held.csv").read_text(), '[gla]\nname = "least_squares"\nlabel = "price"\n'
    refused = run(job + 'validation = "held.csv"\n[output]\ntable = "held.csv"')
    assert (refused.code, Path("held.csv").read_text()) == (2, before)
    assert run(job + '[output]\nmodel = "m.npz"').code == 0
    assert run(job + 'warm_start = "m.npz"\n[output]\nmodel = "m.npz"').code == 0
