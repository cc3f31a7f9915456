from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glade
import glas
from glade import GroupBy, Together, Where


class Rows(glade.GLA):
    def init(self):
        return {"rows": glade.Additive()}

    def accumulate(self, state, chunk):
        state.rows += len(chunk)

    def terminate(self, state):
        return state.rows


class Spend(glade.GLA):
    def init(self):
        return {"total": glade.Additive(), "count": glade.Additive()}

    @glade.row_kernel
    def accumulate(state, row):
        state.total += row.price
        state.count += 1

    def terminate(self, state):
        return state.total if state.count else None


KEYS = ["quantity", "customer", "rate", "city", "day", "paid"]


def assert_groups(table, expected):
    rows = [tuple(row.values()) for row in table.to_pylist()]
    assert [row[:-1] for row in rows] == [row[:-1] for row in expected]
    assert [row[-1] for row in rows] == pytest.approx([row[-1] for row in expected])


@given(
    keys=st.lists(st.sampled_from(KEYS), min_size=1, max_size=3, unique=True),
    workers=st.integers(1, 5),
    chunk_rows=st.integers(100, 4000),
)
def test_groups_equal_duckdb(orders, keys, workers, chunk_rows):
    expected = duckdb.sql(f"select {', '.join(keys)}, sum(price) from orders group by all order by all")
    with glade.Engine(workers, chunk_rows=chunk_rows) as engine:
        assert_groups(engine.run(GroupBy(keys, Spend()), orders).value, expected.fetchall())


@pytest.mark.parametrize("key", ["city", "customer"])
def test_filtered_groups_in_worker_processes(engine, orders, stored_orders, key):
    expected = duckdb.sql(f"select {key}, sum(price) from orders where quantity > 5 group by 1 order by 1")
    result = engine.run(Where("quantity > 5", GroupBy(key, Spend())), stored_orders)
    assert_groups(result.value, expected.fetchall())


def test_a_filter_inside_a_group_keeps_the_group(orders):
    value = glade.run(GroupBy("quantity", Where("quantity > 5", Spend())), orders).value
    query = "select quantity, sum(price) filter (quantity > 5) from orders group by 1 order by 1"
    assert_groups(value, duckdb.sql(query).fetchall())


def test_nan_keys_are_one_group_and_so_are_zeros():
    value = glade.run(GroupBy("k", Rows()), {"k": np.array([np.nan, -np.nan, 0.0, -0.0])}).value
    assert value.to_pydict() == {"k": [0.0, None], "value": [2, 2]}


@pytest.mark.parametrize("dtype", [float, int])
def test_no_rows_make_no_groups(dtype):
    assert glade.run(GroupBy("k", Rows()), {"k": np.zeros(0, dtype)}).value.num_rows == 0


@pytest.mark.parametrize("workers", [1, 5])  # with five, only the merged keys overflow the first table
def test_many_scattered_keys(workers):
    keys = np.random.default_rng(0).integers(-(2**62), 2**62, 100_000).repeat(2)
    value = glade.run(GroupBy("k", Spend()), {"k": keys, "price": keys / 2.0}, workers=workers).value
    assert np.array_equal(value["k"], np.unique(keys))
    assert np.array_equal(value["value"], np.unique(keys).astype(float))


@pytest.mark.parametrize(("rare", "passes"), [(0.5, 1), (0.125, 3)])
def test_keys_from_a_sample_save_a_pass_and_lose_no_rare_key(rare, passes):
    keys = np.random.default_rng(0).integers(0, 20, 2_200_000) / 4
    keys[1234] = rare
    result = glade.run(GroupBy("k", glas.Count()), {"k": keys})
    assert np.array_equal(result.value.columns, np.unique(keys, return_counts=True))
    assert result.rows_read // len(keys) == passes


def test_groups_far_apart_may_have_values_of_different_types():
    keys, values = np.arange(150_000).repeat(2), np.ones(300_000, np.int64)
    values[-2:] = 2**63 - 1
    sums = glade.run(GroupBy("k", Where("k > 70000", glas.Sum("x"))), {"k": keys, "x": values}).value["value"]
    assert sums.to_pylist() == [None] * 70_001 + [2] * 79_998 + [2**64 - 2]


def test_many_text_keys_are_sorted_by_code_point():
    rng = np.random.default_rng(0)
    stems = ["", "a", "a\0", "é", "😀", "a long beginning " * 5]
    words = [stem + "".join(rng.choice(list("ab\0é"), rng.integers(12))) for stem in stems * 3000]
    value = glade.run(GroupBy("k", Spend()), pa.table({"k": words, "price": np.ones(len(words))})).value
    assert list(zip(*value.to_pydict().values(), strict=True)) == sorted(Counter(words).items())


@pytest.fixture(scope="module")
def extremes():
    rng = np.random.default_rng(0)
    choices = {
        "signed": np.array([-(2**63), -(2**63) + 1, 2**63 - 1, 2**53 + 1, 2**53, 0]),
        "unsigned": np.array([0, 7, 2**63, 2**64 - 2, 2**64 - 1], np.uint64),
        "float": np.array([0.0, -0.0, np.inf, -np.inf, 1.5, -1.5, 5e-324]),
        "narrow": np.array([0.1, 0.2, -3.5], np.float32),
        "word": np.array(["", "a", "a\\b", "a%", "x\ny"]),
        "other": np.array(["a", "b"]),
    }
    columns = {
        name: pa.array(rng.choice(one, 300), mask=rng.random(300) < 0.2) for name, one in choices.items()
    }
    return pa.table(columns | {"price": rng.random(300)})


@pytest.mark.parametrize("keys", ["signed", "unsigned", "float", "word, signed"])
def test_extreme_keys_equal_duckdb(extremes, keys):
    expected = duckdb.sql(f"select {keys}, sum(price) from extremes group by all order by all")
    assert_groups(glade.run(GroupBy(keys.split(", "), Spend()), extremes).value, expected.fetchall())


@pytest.mark.parametrize(
    "condition",
    [
        "signed = -9223372036854775807",
        "signed in (9007199254740993, 0.5)",
        "unsigned in (18446744073709551614, -1)",
        "unsigned % 10 = 5",
        "float != 0",
        "narrow in (0.1, 0.2)",
        "word like 'a\\%' or word like 'x_y'",
        "not word > other",
        "not (" + " or ".join(f"signed = {number}" for number in range(20)) + ")",
    ],
)
def test_conditions_on_extreme_values_equal_duckdb(extremes, condition):
    assert_count(extremes, condition)


@pytest.mark.parametrize("gla", [glas.KMeans(2, "price"), glas.ExactQuantiles("price")])
def test_a_gla_with_several_passes_cannot_be_grouped(gla):
    with pytest.raises(glade.InputError, match=f"{gla.title} makes several passes.*once for each group"):
        GroupBy("city", Where("paid", gla))


CONDITIONS = [
    "price > 1",
    "price * quantity - 1 <= 2.5e0 / 2",
    "quantity % 2 = -1",
    "quantity BETWEEN 2 AND 5",
    "quantity not in (1, -2, 3)",
    "customer % 3 <> 0",
    "city = 'O''Fallon'",
    "'Oslo' <= city",
    "city in ('東京', 'nowhere')",
    "city like 'O%s_o'",
    "city not like '%s'",
    "city is null",
    "rate is not null",
    "day >= '2024-01-20'",
    "day < date '2024-01-05'",
    "day in ('2024-01-02', '2024-01-03')",
    "paid",
    "paid = false",
    "1 = 1",
]
conditions = st.recursive(
    st.sampled_from(CONDITIONS),
    lambda inner: (
        st.builds("not ({})".format, inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["and", "OR"]), inner)
    ),
    max_leaves=5,
)


def assert_count(orders, condition):
    (expected,) = duckdb.sql(f"select count(*) from orders where {condition}").fetchall()[0]
    assert glade.run(Where(condition, Rows()), orders).value == expected


@pytest.mark.parametrize("condition", CONDITIONS)
def test_each_condition_equals_duckdb(orders, condition):
    assert_count(orders, condition)


@given(condition=conditions)
def test_logic_with_gaps_equals_duckdb(orders, condition):
    assert_count(orders, condition)


def test_python_spellings(orders):
    ours = glade.run(Where('(1 < `quantity` <= 4) & (city == "Oslo") & (day is not None)', Rows()), orders)
    query = "select count(*) from orders where quantity between 2 and 4 and city = 'Oslo' and day is not null"
    assert (ours.value,) == duckdb.sql(query).fetchall()[0]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("prise > 1", "did you mean 'price'"),
        ("price >", "character 8"),
        ("price", "not a condition"),
        ("city > 3", "cannot compare"),
        ("day > '01/02/2024'", "not a date"),
        ("price = null", "is null"),
        ("__import__('os').getpid()", "expected an operator"),
        ("(" * 500 + "paid" + ")" * 500, "limit"),
    ],
)
def test_bad_conditions_are_explained(orders, condition, message):
    with pytest.raises(glade.InputError, match=message):
        glade.run(Where(condition, Rows()), orders)


def test_several_glas_share_one_scan(orders):
    result = glade.run(Together({"rows": Rows(), "by city": GroupBy("city", Rows())}), orders)
    assert result.value["rows"] == sum(result.value["by city"]["value"].to_pylist()) == len(orders)
    assert result.exact and result.rows_read == len(orders)


def test_several_glas_for_each_group(orders):
    value = glade.run(GroupBy("paid", Together({"rows": Rows(), "spend": Spend()})), orders).value.flatten()
    expected = duckdb.sql("select paid, count(*), sum(price) from orders group by 1 order by 1").fetchall()
    assert_groups(value, expected)


def test_error_waits_for_a_rare_key():
    rng = np.random.default_rng(0)
    data = {"k": rng.choice(["a", "b", "c"], 400_000).astype("U4"), "price": rng.normal(10, 1, 400_000)}
    early = glade.run(GroupBy("k", Spend()), data, error=0.05)
    assert early.rows_read < 100_000 and early.value.column_names == ["k", "value", "low", "high"]
    data["k"][123] = "rare"
    assert glade.run(GroupBy("k", Spend()), data, error=0.05).value.num_rows == 4


def test_an_early_answer_says_that_groups_may_be_missing():
    data = {"k": np.arange(600_000) % 1000 / 7, "price": np.ones(600_000)}
    first = next(glade.stream(GroupBy("k", Spend()), data))
    assert not first.exact and first.rows_read < 600_000 and "may be missing" in first.notes[0]


def test_a_filtered_chunk_keeps_its_rows_when_the_mask_is_reused():
    chunk = glade.Chunk(glade.as_table({"x": np.arange(6)}), np.array([[0, 6]]))
    keep = chunk.x > 3
    high = chunk.where(keep)
    keep[:] = keep[::-1].copy()
    assert (high.x.tolist(), chunk.where(keep).x.tolist()) == ([4, 5], [0, 1])
