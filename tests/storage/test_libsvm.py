import bz2
import gzip
import lzma
from decimal import Decimal, localcontext

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

import glade


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"libsvm/{name}"
            for name in ("heart_scale", "breast-cancer", "a9a.t.gz", "w8a.gz", "rcv1_small.test.gz")
        ),
        *(f"formats/svmlight/svmlight_{name}.txt" for name in ("classification", "qid", "long_qid")),
    ],
)
def test_public_files_match_scikit_learn(name, public_data, tmp_path):
    features, labels = load_svmlight_file(str(public_data / name))
    table = glade.import_table(public_data / name, tmp_path / "table")
    assert (table["features"].to_scipy() != features[table.source_rows]).nnz == 0
    assert_array_equal(table["label"].values, labels[table.source_rows])


def test_public_files_that_scikit_learn_rejects(public_data, tmp_path):
    folder = public_data / "formats/svmlight"
    for name, message in (("invalid", "line 1, column 1: the label"), ("multilabel", "line 2.*multilabel")):
        with pytest.raises(glade.InputError, match=message):
            glade.import_table(folder / f"svmlight_{name}.txt", tmp_path / "table")
    features = glade.import_table(folder / "svmlight_invalid_order.txt", tmp_path / "table")["features"]
    assert (np.diff(features.indices) > 0).all()


def test_numbers_are_rounded_as_python_rounds_them(load):
    random = np.random.default_rng(0)
    doubles = np.ldexp(random.standard_normal(6000), random.integers(-1074, 1020, 6000)).tolist()
    doubles += (random.standard_normal(6000) * 10.0 ** random.integers(-6, 20, 6000)).tolist()
    texts = [form % value for value in doubles for form in ("%r", "%.7g", "%.18e")]
    with localcontext(prec=60):
        halfway = [(Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2 for value in doubles[::3]]
    texts += [f"{value:.{digits}e}" for value in halfway for digits in (16, 18, 40)]
    texts += ["9007199254740993", "9007199254740995", "1e23", "0e999", "-0", "5.", "+.5", "1e-99999"]
    texts += ["0." + "0" * 30 + "123", "0" * 25 + "7", "1" + "0" * 30, "1.9999999999999999"]
    table = load("".join(f"{text} 1:{text}\n" for text in texts), "data", shuffle=False)
    expected = np.array([float(text) for text in texts]).view(np.int64)
    assert_array_equal(table["features"].values.view(np.int64), expected)
    assert_array_equal(table["label"].values.view(np.int64), expected)


def test_qid_comments_crlf_and_no_last_newline(load, contents):
    table = load("\ufeff# a note\r\n\r\n-1\r\n+1 qid:4 1:123456789012345678901.5\t2:-.5E-3 # note", "data")
    assert contents(table) == {"label": [-1, 1], "features": [[0, 0], [123456789012345678901.5, -0.5e-3]]}
    assert table["label"].type == "int"


def test_unsorted_indices_are_read_as_if_sorted(load):
    features = load("1 5:1 2:3", "data")["features"]
    assert (features.indices.tolist(), features.values.tolist()) == ([1, 4], [3, 1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 1:nan 2:3", "'nan' is not a finite number"),
        ("0 1:1e999", "'1e999' is not a finite number"),
        ("1 1:2x", "'2x' is not a finite number"),
        ("1 1:", "'' is not a finite number"),
        ("1 5:1 5:2", "index 5 appears twice"),
        ("1 18446744073709551000:1", "above the limit"),
        ("1 18446744073709551617:1", "above the limit"),
        ("1 -1:1", "expected index:value"),
        ("1 1:1 7", "expected index:value"),
        ("1:1 2:1", "the label '1:1'"),
    ],
)
def test_faults_name_their_file_and_line(line, message, load, small_blocks):
    with pytest.raises(glade.InputError, match=f"data, line 401.*{message}"):
        load("1 1:1\r\n\r\n" * 200 + line + "\n1 1:1\n", "data")


def test_late_rows_decide_the_base_and_the_types(load, contents, small_blocks):
    table = load("1 2:0.5\n" * 400 + "0.25 0:1700000001\n", "data")
    assert table["features"].index_base == 0
    assert contents(table) == {
        "label": [1] * 400 + [0.25],
        "features": [[0, 0, 0.5]] * 400 + [[1700000001, 0, 0]],
    }


def test_float32_only_where_exact_or_asked_for(load):
    assert load("1 1:0.5", "data")["features"].values.dtype == np.float32
    assert load("1 1:0.1", "data")["features"].values.dtype == np.float64
    assert load("1 1:0.1", "data", float32=True)["features"].values.dtype == np.float32


def test_the_index_base_can_be_fixed(load):
    assert load("1 2:5", "data", index_base=0)["features"].indices.tolist() == [2]
    with pytest.raises(glade.InputError, match="line 2: index 0"):
        load("1 1:1\n1 0:5", "data", index_base=1)


def test_a_file_to_predict_for_needs_no_labels(load, contents):
    options = load("1 1:1", "data").read_options
    assert contents(load("1:2 2:3\n", "new", **options)) == {"label": [None], "features": [[2, 3]]}


def test_an_index_above_600_million_makes_a_small_table(load):
    table = load("1 700000000:1\n", "data")
    assert table["features"].width == 700_000_000
    assert sum(file.stat().st_size for file in table.path.iterdir()) < 10_000


@pytest.mark.parametrize(
    ("ending", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files(ending, compress, load):
    packed = compress("".join(f"1 {n}:1\n" for n in range(1, 3000)).encode())
    assert load(packed, f"data.{ending}").rows == 2999
    with pytest.raises(glade.InputError, match="cannot be decompressed"):
        load(packed[:-20], f"data.{ending}")
