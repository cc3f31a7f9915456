import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import glade

NESTED = {"datapage_v2.snappy.parquet", "list_columns.parquet", "nulls.snappy.parquet"}


def as_stored(value):
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Decimal):
        return float(value)
    return None if value != value else value


def test_public_parquet_files_match_arrow(public_data, tmp_path, contents):
    files = list((public_data / "formats/parquet").glob("*.parquet"))
    assert len(files) == 16
    for file in files:
        expected, wanted = pq.read_table(file), None
        if file.name in NESTED:
            with pytest.raises(glade.InputError, match=r"is nested.*`columns`"):
                glade.import_table(file, tmp_path / "table")
            wanted = [field.name for field in expected.schema if not pa.types.is_nested(field.type)]
        if wanted != []:
            values = contents(glade.import_table(file, tmp_path / "table", columns=wanted))
            names = wanted or expected.column_names
            assert values == {name: [*map(as_stored, expected[name].to_pylist())] for name in names}, file


def test_parquet_files_are_joined_in_their_widest_types(tmp_path, contents):
    pd.DataFrame({"a": np.int8([1]), "b": [None], "c": pd.Categorical(["u"])}, index=[9]).to_parquet(
        tmp_path / "1.parquet", index=True
    )
    pq.write_table(pa.table({"c": ["v"], "b": ["x"], "a": [2.5]}), tmp_path / "2.parquet")
    table = glade.import_table(tmp_path / "*.parquet", tmp_path / "table")
    assert contents(table) == {"a": [1, 2.5], "b": [None, "x"], "c": ["u", "v"]}
    pq.write_table(pa.table({"c": [1], "b": ["x"], "a": [2.5]}), tmp_path / "3.parquet")
    with pytest.raises(glade.InputError, match=r"3\.parquet does not agree"):
        glade.import_table(tmp_path / "*.parquet", tmp_path / "table")


def test_conll_2000(public_data, tmp_path, contents):
    file = public_data / "sequence/conll2000.test.txt.gz"
    sentences = [
        block.splitlines() for block in gzip.decompress(file.read_bytes()).decode().strip().split("\n\n")
    ]
    assert contents(glade.import_table(file, tmp_path / "table")) == {
        name: [[line.split()[field] for line in sentence] for sentence in sentences]
        for field, name in enumerate(["word", "c1", "label"])
    }


def test_conll_spellings_and_faults(load, contents):
    text = "-DOCSTART- O\r\n\r\n# id = 1\r\nNew York\tB\r\n#\tO\r\n \r\n\r\nx  O"
    assert contents(load(text, "data.conll")) == {
        "word": [["New York", "#"], ["x"]],
        "label": [["B", "O"], ["O"]],
    }
    with pytest.raises(glade.InputError, match="line 4: 3 fields, but 2"):
        load("a O\nb O\n\nc d O\n", "data.conll")


def test_conll_to_predict_for_needs_no_label(load, contents):
    options = load("He PRP B\nran VBD O\n\nGo VB O\n", "train").read_options
    assert contents(load("We PRP\n", "new", **options)) == {"word": [["We"]], "c1": [["PRP"]]}


def test_npy(tmp_path, contents):
    np.save(tmp_path / "X.npy", np.asfortranarray([[1, 2], [3, 4]], ">f4"))
    np.save(tmp_path / "y.npy", np.array([0, 1]))
    np.save(tmp_path / "column.npy", np.int8([[0], [1]]))
    np.save(tmp_path / "records", np.array([(1, "a")], [("n", "i4"), ("s", "U1")]))
    np.save(tmp_path / "objects", np.array([{}]))

    def read(*names):
        return contents(glade.import_table([tmp_path / f"{name}.npy" for name in names], tmp_path / "table"))

    assert read("X", "X") == {"features": [[1, 2], [3, 4]] * 2}
    assert read("X", "y") == {"X": [[1, 2], [3, 4]], "y": [0, 1]}
    assert read("X", "column") == {"X": [[1, 2], [3, 4]], "column": [0, 1]}
    assert read("records") == {"n": [1], "s": ["a"]}
    with pytest.raises(glade.InputError, match="plain values"):
        read("objects")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a,b\n1,2\n", ["a", "b"]),
        ("a\tb\nx\ty\n", ["a", "b"]),
        ("a, b\nx, y\n\nz, w\n", ["a", "b"]),
        ("at,n\n2024-01-01 10:30,1\n", ["at", "n"]),
        ("1\n-1 3:1\n", ["label", "features"]),
        ("He\tB\n\nGo\tO\n", ["word", "label"]),
    ],
)
def test_the_first_lines_tell_the_format(text, columns, load):
    assert list(load(text, "data.txt").columns) == columns


def test_unreadable_sources(load, tmp_path):
    for source, message in ((tmp_path / "absent", "does not exist"), (tmp_path / "*.csv", "no file matches")):
        with pytest.raises(glade.InputError, match=message):
            glade.as_table(source)
    for name, message in (("data.xlsx", "not supported"), ("data.parquet", "cannot be read as Parquet")):
        with pytest.raises(glade.InputError, match=message):
            load("a,b\n", name)
    with pytest.raises(glade.InputError, match="did you mean 'delimiter'"):
        glade.as_table(tmp_path, delimeter=";")


def test_parquet_as_people_save_it(tmp_path, contents):
    frame = pd.DataFrame({"zip": ["01234", "99999"], "price": ["1.5", "20"]})
    frame.to_parquet(tmp_path / "rows.parquet.gz", compression="gzip")
    table = glade.as_table(tmp_path / "rows.parquet.gz")
    assert table["zip"].doubt is None and "holds numbers as text" in table["price"].doubt
    settled = glade.as_table(tmp_path / "rows.parquet.gz", types={"price": "float"})
    assert contents(settled) == {"zip": ["01234", "99999"], "price": [1.5, 20]}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_conll_wherever_blocks_are_cut(ending, load, contents, small_blocks):
    sentences = [[f"w{n}" * (k % 40 + 1) for k in range(n % 50 + 1)] for n in range(150)]
    text = "\n".join("".join(f"{word} O\n" for word in words) for words in sentences)
    assert contents(load(text.replace("\n", ending), "data.conll"))["word"] == sentences
