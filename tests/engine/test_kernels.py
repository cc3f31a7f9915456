import datetime
import os
import subprocess
import sys
import textwrap

import duckdb
import numpy as np
import pytest
import scipy.sparse

import glade
import glade.testing

NEW_YEAR = datetime.date(2024, 1, 10)


def is_recent(row):
    return row.day >= NEW_YEAR


class Total(glade.GLA):
    def init(self):
        return {"total": glade.Additive()}

    def terminate(self, state):
        return state.total


def test_a_row_kernel_skips_gaps_as_sql_does(engine, revenue, orders, stored_orders):
    query = "select sum(price * quantity) / sum(quantity) from orders where price is not null"
    ((expected,),) = duckdb.sql(query).fetchall()
    for data in (orders, stored_orders):
        result = engine.run(revenue, data)
        assert result.value == pytest.approx(expected, rel=1e-12)
        assert result.exact and result.low == result.value == result.high


class CitySales(Total):
    def __init__(self, city):
        self.city = city

    @glade.row_kernel
    def accumulate(state, row, params):
        if row.city == params.city and is_recent(row):
            state.total += row.price


@pytest.mark.parametrize("city", ["Oslo", "Orléans", "東京", "😀", ""])
def test_text_dates_parameters_and_helpers(engine, orders, stored_orders, city):
    query = f"select sum(price) from orders where city = '{city}' and day >= '2024-01-10'"
    assert engine.run(CitySales(city), stored_orders).value == pytest.approx(
        duckdb.sql(query).fetchall()[0][0]
    )


@pytest.mark.parametrize("unit", ["D", "us"])
def test_kernels_read_the_parts_of_dates_as_python_does(unit):
    class Parts(glade.GLA):
        def init(self):
            return {"parts": glade.Additive((5000, 7))}

        @glade.row_kernel
        def accumulate(state, row):
            at = row.moment
            for place, part in enumerate((at.year, at.month, at.day, at.hour, at.minute, at.second)):
                state.parts[row.number, place] = part
            state.parts[row.number, 6] = at.weekday()

    rng = np.random.default_rng(0)
    moments = np.datetime64("1970-01-01", "us") + rng.integers(-(10**16), 10**16, 5000)
    moments[:4] = ["2000-02-29", "1900-03-01", "1969-12-31T23:59:59.5", "2100-02-28"]
    moments = moments.astype(f"M8[{unit}]")
    found = glade.run(Parts(), {"moment": moments, "number": np.arange(5000)}).value["parts"]
    assert found.tolist() == [list(moment.timetuple()[:7]) for moment in moments.tolist()]


def test_gaps_can_be_kept(orders):
    class Gaps(Total):
        def inputs(self):
            return {"x": "quantity"}

        @glade.row_kernel(keep_missing=True)
        def accumulate(state, row):
            state.total += row.x is None

    assert glade.run(Gaps(), orders).value == orders["quantity"].null_count


def test_chunk_and_numpy_kernels_agree_with_the_row_kernel(orders, revenue):
    class Compiled(type(revenue)):
        @glade.chunk_kernel
        def accumulate(state, chunk):
            for price, quantity in zip(chunk.price, chunk.quantity):  # noqa: B905
                state.money += price * quantity
                state.units += quantity

    class Plain(type(revenue)):
        def accumulate(self, state, chunk):
            state.money += np.nansum(chunk.price * chunk.quantity)
            state.units += np.nansum(chunk.quantity[~np.isnan(chunk.price)])

    expected = glade.run(revenue, orders).value
    assert [glade.run(gla, orders).value for gla in (Compiled(), Plain())] == pytest.approx([expected] * 2)


class VectorSums(glade.GLA):
    def __init__(self, width):
        self.width = width

    def init(self):
        return {"dense": glade.Additive(self.width), "sparse": glade.Additive(self.width)}

    @glade.row_kernel
    def accumulate(state, row):
        state.dense += row.dense
        for k in range(len(row.sparse.indices)):
            state.sparse[row.sparse.indices[k]] += row.sparse.values[k]


@pytest.fixture(scope="module")
def vectors():
    dense = np.random.default_rng(0).random((500, 5)).round()
    return {"dense": dense, "sparse": scipy.sparse.csr_array(dense * 2)}


def test_vector_columns(vectors):
    value = glade.run(VectorSums(5), vectors).value
    assert np.array_equal([value["dense"], value["sparse"] / 2], [vectors["dense"].sum(axis=0)] * 2)


def test_an_index_out_of_range_in_the_last_row_names_the_gla():
    class Tally(glade.GLA):
        def init(self):
            return {"counts": glade.Additive(3)}

        @glade.row_kernel
        def accumulate(state, row):
            state.counts[row.slot] += 1

    with pytest.raises(glade.GladeError, match=r"Tally failed.*out of bounds"):
        glade.run(Tally(), {"slot": np.append(np.zeros(100_000, int), 10**9)})


class Mistyped(Total):
    @glade.row_kernel
    def accumulate(state, row):
        state.total += row.price + "cents"


class Misspelt(Total):
    @glade.row_kernel
    def accumulate(state, row):
        state.total += row.prise


class WrongField(Total):
    @glade.row_kernel
    def accumulate(state, row):
        state.totl += row.price


class NoMerge(Total):
    accumulate = None

    def init(self):
        return {"seen": set()}


@pytest.mark.parametrize(
    ("gla", "message"),
    [
        (Mistyped(), r'test_kernels.py", line \d+\n    state.total \+= row.price \+ "cents"'),
        (Misspelt(), r"row.prise\n.*did you mean 'price'"),
        (WrongField(), "did you mean 'total'"),
        (NoMerge(), "needs a merge method"),
        (Total(), "no accumulate"),
        (Total, "expected a GLA object"),
    ],
)
def test_authors_mistakes_are_explained(orders, gla, message):
    with pytest.raises(glade.InputError, match=message):
        glade.run(gla, orders)


def test_a_changed_global_takes_effect():
    scope = {"glade": glade, "Total": Total, "RATE": 2}
    cell = "class Taxed(Total):\n @glade.row_kernel\n def accumulate(state, row): state.total += RATE * row.x"
    exec(cell, scope)  # as in a notebook, there is no file
    assert glade.run(scope["Taxed"](), {"x": np.ones(3)}).value == 6
    scope["RATE"] = 5
    assert glade.run(scope["Taxed"](), {"x": np.ones(3)}).value == 15


def test_a_script_without_a_guard_sees_its_edited_helper(tmp_path, stored_orders):
    script = f"""
        import logging, glade, helpers
        logging.basicConfig(level="INFO")
        class Constant(glade.GLA):
            def init(self):
                return {{"most": glade.Maximum()}}
            @glade.row_kernel
            def accumulate(state, row):
                state.most = helpers.answer()
        print(glade.run(Constant(), {str(stored_orders.path)!r}, workers=1).value["most"])
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))

    def run_with(answer):
        helper = f"import numba\n@numba.njit(cache=True)\ndef answer(): return {answer}"
        (tmp_path / "helpers.py").write_text(helper)
        environment = os.environ | {"GLADE_CACHE": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-B", "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.stdout, "compiling" in done.stderr

    assert [run_with(1), run_with(1), run_with(2)] == [("1.0\n", True), ("1.0\n", False), ("2.0\n", True)]


def test_an_unwritable_cache_compiles_in_memory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GLADE_CACHE", str(tmp_path / "file" / "cache"))
    assert glade.jit(lambda x: x + 1)(1) == 2


def test_fast_math_keeps_nan():
    assert glade.jit(lambda x: x != x, fastmath=True)(np.nan)


def test_the_checks_for_authors_pass_a_sound_gla_and_fail_a_broken_merge(orders, revenue):
    class Forgetful(type(revenue)):
        def merge(self, state, other):
            state.money += other.money

    glade.testing.check_gla(revenue, orders)
    for check in (glade.testing.check_merge_laws, glade.testing.check_splits):
        with pytest.raises(AssertionError):
            check(Forgetful(), orders)


def test_a_kernels_name_does_not_depend_on_what_was_compiled_before():
    from llvmlite import ir

    from glade.authoring.fingerprint import fingerprint

    kind = ir.VectorType(ir.IntType(32), 3)
    before = fingerprint(kind)
    str(kind)  # as compiling does
    assert fingerprint(kind) == before != fingerprint(ir.VectorType(ir.IntType(32), 4))


def test_a_gla_that_lists_its_own_columns_is_given_all_of_a_file():
    class Total(glade.GLA):
        @glade.row_kernel
        def accumulate(state, row):
            state.total += row.price

    class Checked(Total):
        def reads(self, table):
            return ["price", "quantity"]

    assert (Total().named_columns(), Checked().named_columns()) == (["price"], None)
