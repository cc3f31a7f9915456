import pickle
import zlib

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import glade
import glas
from glas.features import Features, Recipe, packer


def delivered(features, table, ranges=None):
    """The rows of the ranges as one dense array, in the user's units."""
    chunk = glade.Chunk(table, np.array([[0, table.rows]] if ranges is None else ranges))
    found = np.full((len(chunk), features.width), np.nan)
    for matrix, spans, offset in features.rows(chunk):
        if isinstance(matrix, tuple):
            matrix = sparse.csr_array(matrix[::-1], shape=(len(matrix[0]) - 1, features.width))
            assert matrix.has_canonical_format
            matrix = matrix.toarray()
        rows = np.concatenate([matrix[start:stop] for start, stop in spans])
        found[offset : offset + len(rows)] = rows
    return found + features.shift


def fitted(data, **options):
    table = glade.as_table(data)
    return Features.fit(table, list(table.columns), **options), table


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 17, 54])
@pytest.mark.parametrize("types", ["f4 i1 f8 u1 i2 u2 i4 u4 i8 u8 ?", "f4", "f8", "i8"])
def test_scalar_columns_of_every_type_are_packed_in_order(width, types, monkeypatch):
    monkeypatch.setattr(packer, "PIECE_BYTES", 600 * 4 * width)
    random = np.random.default_rng(width)
    types = types.split()
    data = {
        f"c{j}": random.integers(-100 * (len(types) == 1), 100, 1500).astype(types[j % len(types)])
        for j in range(width)
    }
    features, table = fitted(data)
    ranges = [[900, 1500], [3, 4], [10, 833]]
    expected = np.column_stack(list(data.values()))[np.r_[900:1500, 3:4, 10:833]]
    np.testing.assert_allclose(delivered(features, table, ranges), expected, atol=1e-5)


def test_a_matrix_is_read_where_it_lies_unless_it_is_in_fortran_order():
    matrix = np.random.default_rng(0).normal(size=(700, 11)).astype(np.float32)
    features, table = fitted({"x": matrix})
    ((piece, _, _),) = features.rows(glade.Chunk(table, np.array([[0, 700]])))
    assert np.shares_memory(piece, matrix)
    np.testing.assert_allclose(delivered(*fitted({"x": np.asfortranarray(matrix)})), matrix, atol=1e-6)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_values_are_centred_before_they_are_rounded(as_matrix):
    seconds = 1.7e9 + np.random.default_rng(0).uniform(0, 3600, 500)
    features, table = fitted({"t": seconds[:, None] if as_matrix else seconds})
    assert features.dtype == np.float32
    np.testing.assert_allclose(delivered(features, table)[:, 0], seconds, rtol=0, atol=1e-3)


def test_values_beyond_float32_stay_float64():
    features, table = fitted({"x": np.array([1e60, -1e60, 3e60])})
    np.testing.assert_allclose(delivered(features, table)[:, 0], [1e60, -1e60, 3e60])


def test_every_kind_of_column_together():
    data = {
        "age": pa.array([20, None, 40]),
        "city": ["b", None, "a"],
        "words": sparse.csr_array(np.array([[0, 2.0], [0, 0], [np.nan, 5]])),
        "day": np.array(["1970-01-03", "NaT", "1970-01-05"], "datetime64[D]"),
        "noon": np.array(["1970-01-01T12", "1970-01-02T12", "1970-01-03T12"], "datetime64[us]"),
        "pair": np.array([[1, np.nan], [2, 4], [3, 6]]),
    }
    features, table = fitted(data)
    expected = np.array(
        [
            [20, 0, 1, 0, 0, 2, 2, 0.5, 1, 5],
            [30, 0, 0, 1, 0, 0, 3, 1.5, 2, 4],
            [40, 1, 0, 0, 0, 5, 4, 2.5, 3, 6],
        ]
    )
    assert features.is_sparse
    np.testing.assert_allclose(delivered(pickle.loads(pickle.dumps(features)), table), expected, atol=1e-6)
    assert features.names[:6] == ["age", "city=a", "city=b", "city is missing", "words[0]", "words[1]"]
    assert features.missing == {"age": 1, "city": 1, "words": 1, "day": 1, "pair": 1}
    np.testing.assert_allclose((features.mean + features.shift), expected.mean(axis=0))
    np.testing.assert_allclose(features.variance[:9], expected.var(axis=0)[:9])


@pytest.mark.parametrize(("categories", "is_sparse"), [(5, False), (60, True)])
def test_categories_among_numbers_give_the_same_rows_dense_or_sparse(categories, is_sparse):
    random = np.random.default_rng(0)
    codes, numbers = random.integers(categories + 1, size=1100), random.normal(size=(3, 1100))
    texts = np.array([*(f"c{code:02}" for code in range(categories)), None])[codes]
    features, table = fitted({"a": numbers[0], "b": numbers[1], "kind": texts, "c": numbers[2]})
    expected = np.column_stack([*numbers[:2], np.eye(categories + 1)[codes], numbers[2]])
    assert features.is_sparse == is_sparse
    np.testing.assert_allclose(delivered(features, table, [[3, 1100]]), expected[3:], atol=1e-6)


def test_text_that_never_repeats_is_a_feature_only_on_request(caplog):
    rows = np.arange(300)
    data = {"id": rows.astype(str), "pair": (rows // 2).astype(str), "x": rows, "label": rows % 2}

    def columns(**options):
        return glade.run(glas.LeastSquares(max_iterations=1, **options), data).value.recipe.columns

    assert columns() == ["pair", "x"]
    assert "'id' is left out" in caplog.text
    assert columns(features=["id"]) == ["id"]
    assert columns(hash_buckets=8) == ["id", "pair", "x"]


def test_new_data_is_matched_by_name_and_filled_with_training_means():
    features, _ = fitted({"x": [1.0, 3.0], "city": ["a", "b"]})
    recipe = Recipe.from_contents(*features.recipe.contents())
    table = glade.as_table({"extra": [0, 0, 0], "city": ["new", "b", None], "x": [np.nan, 10.0, 20.0]})
    features = Features(recipe, table)
    np.testing.assert_allclose(delivered(features, table), [[2, 0, 0], [10, 0, 1], [20, 0, 0]])
    assert (features.unknown, features.missing) == ({"city": 1}, {"x": 1, "city": 1})


def test_only_vocabularies_larger_than_the_buckets_are_hashed():
    ids = [f"user{i}" for i in range(40)]
    features, table = fitted({"id": ids, "flag": ["y", "n"] * 20}, hash_buckets=8)
    assert features.width == 10
    assert delivered(features, table)[:, :8].argmax(axis=1).tolist() == [
        zlib.crc32(i.encode()) % 8 for i in ids
    ]
    assert b"user" not in features.recipe.contents()[0]["vocabulary"].tobytes()


@pytest.mark.parametrize(
    ("column", "place"),
    [
        (np.array([1, 2, np.inf]), "column 'x', row 3:"),
        (np.array([[1, 2], [3, -np.inf], [0, 0]]), "column 'x', row 2, feature 1:"),
        (sparse.csr_array(np.array([[1, 0, 0], [0, 0, 0], [0, 0, np.inf]])), "column 'x', row 3, feature 2:"),
    ],
)
def test_infinite_values_are_refused_with_their_place(column, place):
    with pytest.raises(glade.InputError, match=place):
        fitted({"x": column})


def test_a_matrix_of_another_width_is_refused():
    features, _ = fitted({"x": np.eye(3)})
    with pytest.raises(glade.InputError, match=r"vectors of 4 numbers.*vectors of 3 numbers"):
        Features(features.recipe, glade.as_table({"x": np.eye(4)}))
