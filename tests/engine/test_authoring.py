"""The ways in which people write GLAs."""

import datetime
import enum
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import glade
import glas
from glade import GroupBy, Together, Where

X = np.arange(40.0)
DATA = {"x": X, "k": np.arange(40) % 20, "_id": X + 1, "unit price": X + 2}


class Total(glade.GLA):
    def init(self):
        return {"total": glade.Additive()}

    def terminate(self, state):
        return state.total


class PlainTotal(Total):
    def accumulate(self, state, chunk):
        state.total += chunk.x.sum()


@dataclass
class Tariff:
    rate: float
    exempt: set


class Rules:
    FLOOR = 3.0

    @staticmethod
    def floored(x):
        return max(x, Rules.FLOOR)


@dataclass
class Charges(Total):
    tariff: Tariff
    _fee: float = 0.5

    def charge(self, row):
        return self.rate_for(row.k) * Rules.floored(row._id) + self._fee

    def rate_for(self, key):
        return 0.0 if key == self.tariff.exempt[0] else self.tariff.rate

    @glade.row_kernel
    def accumulate(self, state, row):
        state.total += self.charge(row) + row["unit price"]


def test_methods_dataclasses_classes_and_awkward_names(engine, tmp_path, monkeypatch):
    def expected(rate, floor):
        return ((DATA["k"] != 1) * rate * np.maximum(X + 1, floor) + 0.5 + X + 2).sum()

    table = glade.import_table(DATA, tmp_path / "table")
    assert engine.run(Charges(Tariff(2.0, {1})), table).value == expected(2, 3)
    assert engine.run(Charges(Tariff(4.0, {1})), table).value == expected(4, 3)
    monkeypatch.setattr(Rules, "FLOOR", 9.0)
    assert engine.run(Charges(Tariff(4.0, {1})), table).value == expected(4, 9)


def test_glas_that_share_a_kernel_keep_their_own_helpers():
    class Once(Total):
        term = staticmethod(lambda row: row.x)

        @glade.row_kernel
        def accumulate(self, state, row):
            state.total += self.term(row)

    class Twice(Once):
        term = staticmethod(lambda row: 2 * row.x)

    assert glade.run(Together([Once(), Twice()]), DATA).value == (X.sum(), 2 * X.sum())


def test_a_redefined_enumeration_takes_effect():
    for value in (1, 2):
        Rate = enum.Enum("Rate", {"HIGH": value})

        class Rated(Total):
            @glade.row_kernel
            def accumulate(state, row):
                state.total += Rate.HIGH.value  # noqa: B023

        assert glade.run(Rated(), DATA).value == 40 * value


def test_extreme_times_and_truths_and_a_vector_assigned_whole():
    class Latest(glade.GLA):
        before = datetime.datetime(2024, 1, 1, 1, 10, tzinfo=datetime.timezone(datetime.timedelta(hours=1)))

        def init(self):
            return {
                "time": glade.Maximum(dtype="M8[us]"),
                "any": glade.Maximum(dtype=bool),
                "v": glade.Maximum(2),
            }

        @glade.row_kernel
        def accumulate(self, state, row):
            if row.time < self.before:
                state.time, state.v = row.time, row.v

    times = np.datetime64("2024-01-01T00:00") + np.arange(40)
    value = glade.run(Latest(), {"time": times, "v": np.array([X, X]).T}).value
    assert (value["time"], value["any"], *value["v"]) == (datetime.datetime(2024, 1, 1, 0, 9), False, 9, 9)


class ReturnsItsTotal(Total):
    def accumulate(self, state, chunk):
        return state.total + chunk.x.sum()


class KernelReturnsItsTotal(Total):
    @glade.row_kernel
    def accumulate(state, row):
        return state.total + row.x


class ReturnsItsMerge(PlainTotal):
    def merge(self, state, other):
        return state.total + other.total


@pytest.mark.parametrize("gla", [ReturnsItsTotal(), KernelReturnsItsTotal(), ReturnsItsMerge()])
def test_a_returned_state_is_refused_rather_than_lost(gla):
    for wrapped in (gla, Where("x > 1", gla)):
        with pytest.raises(glade.InputError, match="must change the state"):
            glade.run(wrapped, DATA, workers=2)


def test_accumulate_cannot_change_the_caller_s_arrays():
    class Centres(Total):
        def accumulate(self, state, chunk):
            x = chunk.x
            x -= x.mean()

    with pytest.raises(glade.GladeError, match="read-only"):
        glade.run(Centres(), DATA)
    assert X[-1] == 39


def test_a_grouped_terminate_may_work_in_place_and_give_a_dict():
    class Halves(PlainTotal):
        def terminate(self, state):
            half = state.total
            half /= 2
            return {"half": half}

    value = glade.run(GroupBy("k", Halves()), DATA).value
    assert value["value"].to_pylist() == [{"half": key + 10} for key in range(20)]


def test_a_terminate_that_fails_on_no_rows_still_streams():
    class Reciprocal(PlainTotal):
        def terminate(self, state):
            return 1 / float(state.total)

    *_, last = glade.stream(Where("x = 4", Reciprocal()), {"x": np.arange(100_000)})
    assert last.value == 0.25


def test_streaming_many_groups_in_python_costs_no_more_calls_than_a_run():
    class Calls(Total):
        def accumulate(self, state, chunk):
            state.total += 1

    *_, last = glade.stream(GroupBy("k", Calls()), {"k": np.arange(50_000) % 200}, workers=2)
    assert set(last.value["value"].to_pylist()) == {2}


def test_sketches_shrink_for_many_groups():
    data = {"k": np.arange(400_000) // 2, "x": np.arange(400_000)}
    value = glade.run(GroupBy("k", Together([Where("x >= 0", glas.Distinct("x"))])), data, workers=1).value
    assert set(value["value"].combine_chunks().field(0).to_pylist()) == {2}


NOTEBOOK = """
import functools, linecache, sys
import glade, numba

def cell(text):  # as IPython keeps one
    linecache.cache["<cell>"] = len(text), None, text.splitlines(True), "<cell>"
    exec(compile(text, "<cell>", "exec"), globals())

cell('''
@functools.cache
def one():
    return 1

@numba.njit
def rate():
    return RATE

class Tally:
    total = 0
    def add(self, rows):
        self.total += rows * RATE * rate.py_func() * one()

class Tallied(glade.GLA):
    def init(self):
        return {"tally": Tally()}
    def accumulate(self, state, chunk):
        state.tally.add(len(chunk))
    def merge(self, state, other):
        state.tally.total += other.tally.total
    def terminate(self, state):
        return state.tally.total

class Mistyped(Tallied):
    @glade.row_kernel
    def accumulate(state, row):
        row.x.oops
''')
for RATE in (1, 2):
    print(glade.run(Tallied(), sys.argv[1], workers=1).value)
glade.run(Mistyped(), sys.argv[1], workers=1)
"""


def test_workers_follow_a_notebook_s_globals_and_quote_its_cells(tmp_path):
    table = glade.import_table(DATA, tmp_path / "table")
    done = subprocess.run([sys.executable, "-c", NOTEBOOK, table.path], capture_output=True, text=True)
    assert done.stdout.split() == ["40", "160"], done.stderr
    assert 'File "<cell>", line 28\n    row.x.oops' in done.stderr
