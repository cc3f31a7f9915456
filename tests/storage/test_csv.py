import csv
import io
import json
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glade
import glas

CLEAN = {"city": ["Zürich", "Oslo", "Rome"], "price": [1234.5, None, -0.25], "items": [3, 12, 7]}
TEXT = "city,price,items\nZürich,1234.5,3\nOslo,,12\nRome,-0.25,7\n"
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        TEXT.rstrip(),
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", "|"),
        TEXT.replace(",", ", "),
        TEXT.replace(",", ", ").replace("Oslo", ' "Oslo" '),
        TEXT.replace("\n", ",\n"),
        TEXT.replace("\n", "\n\n  \n,,\n"),
        TEXT.replace(",,", ",N/A,"),
        TEXT.replace("1234.5", '"1,234.5"'),
        "Sales, by city\n\n" + TEXT,
        "Sales,,\nExported 2024-01-01,,\n,,\n" + TEXT,
        "Place,,Stock\n" + TEXT,
        TEXT.replace(",,", ",#DIV/0!,"),
        "# made by a script\n" + TEXT,
        TEXT.replace("items\n", "items\n(name),€,-\n"),
        TEXT.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
        TEXT.replace("1234.5", "1234.5 kg").replace("-0.25", "-0.25 kg"),
        TEXT.replace("-0.25", "0.25-")
        .replace(",3\n", ",3%\n")
        .replace("12\n", "12 %\n")
        .replace("7\n", "7%\n"),
        TEXT.replace("city", "'city'").replace("Oslo", "'Oslo'").replace("12\n", "'12'\n"),
        TEXT.replace("ü", "u\u0308"),
        EUROPEAN.replace("1234,5", "1.234,50 €").replace("-0,25", "-0,25 €"),
        EUROPEAN,
        EUROPEAN.replace("1234", "1.234"),
        "\ufeffsep=;\r\nSales\r\n\r\n" + EUROPEAN.replace("\n", "\r\n"),
    ],
)
def test_files_as_people_save_them(text, load, contents):
    assert contents(load(text)) == CLEAN


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["NA", "007", "7", "x", ""], ["NA", "007", "7", "x", None]),
        (["1", "NA", "?", "+2"], [1, None, None, 2]),
        (["01234", "99999"], ["01234", "99999"]),
        (["9223372036854775807", "-9223372036854775808"], [2**63 - 1, -(2**63)]),
        (["18446744073709551615", "18446744073709551614"], ["18446744073709551615", "18446744073709551614"]),
        (["1e3", "-inf", "0.1234567890123456789012"], [1000.0, float("-inf"), 0.1234567890123456789012]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-02-29", "NA"], [date(2024, 2, 29), None]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["1/2/2024", "2/13/2024"], [date(2024, 1, 2), date(2024, 2, 13)]),
        (["28.02.2024", "31.02.2024"], ["28.02.2024", "31.02.2024"]),
        (["2024-01-01T12:00:00+02:00", "2024-01-02"], [datetime(2024, 1, 1, 10), datetime(2024, 1, 2)]),
        (["1/13/2024 1:05 PM"], [datetime(2024, 1, 13, 13, 5)]),
        (["$5", "€5"], ["$5", "€5"]),
        (["5%", "0.5"], ["5%", "0.5"]),
        (["'tis", "boys'"], ["'tis", "boys'"]),
        (["'a'", "b", "c"], ["'a'", "b", "c"]),
        (["'a,b'", "c", "d"], ["a,b", "c", "d"]),
        (["3rd", "23rd"], ["3rd", "23rd"]),
        (['5" pipe', "it's"], ['5" pipe', "it's"]),
    ],
)
def test_types(cells, values, load, contents):
    found = contents(load("n,x\n" + "".join(f"1,{cell}\n" for cell in cells)))["x"]
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in values]


def test_a_late_row_widens_the_types(load, contents, small_blocks):
    rows = [f"{n},{n},,01/02/2024\n" for n in range(500)]
    rows[300], rows[-1] = "2.5,300,,01/02/2024\n", "499,x,true,01/13/2024\n"
    values = contents(load("a,b,c,d\n" + "".join(rows)))
    assert values["a"] == [2.5 if n == 300 else n for n in range(500)]
    assert values["b"] == [*map(str, range(499)), "x"]
    assert values["c"] == [None] * 499 + [True]
    assert values["d"][0] == date(2024, 1, 2)


@given(rows=st.lists(st.tuples(st.text('ab,"\r\né', min_size=1), st.floats(allow_nan=False)), min_size=1))
def test_agrees_with_pythons_writer_wherever_blocks_are_cut(rows, load, contents, small_blocks):
    rows, text = rows * 20, io.StringIO()
    csv.writer(text).writerows([("text", "number"), *rows])
    assert list(zip(*contents(load(text.getvalue())).values(), strict=True)) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,10\n11,12,13\n", "line 4, column 3"),
        ("a,b\nx,y\np,q,r\ns,t,u\nv,w,z\n", "line 3, column 3"),
        ("1\n2,3\n4,5\n6,7\n", "line 2, column 2"),
        ("a,b\n" + '1,"x\ny"\n' * 300 + "3\n", "line 602, column 2"),
        ('a,b\n1,2\n3,"x\n4,y\n', "line 3, column 2: a quote is not closed"),
        ('a,b\n1,2\n3,"x"y\n', "line 3, column 2: there is text after"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3, column 'a'.*repeats the header"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("a,b\n1,01/02/2024\n", "line 2, column 'b'.*ambiguous.*date_format"),
        ("a;b\n1,234;x\n", "line 2, column 'a'.*ambiguous.*decimal"),
        ("", "is empty"),
        pytest.param("a,b\n1," + "x" * 3_000_000, "line 2.*limit of 2 MB", id="long line"),
        pytest.param(",".join(map("c{}".format, range(10_001))), "limit of 10,000", id="many columns"),
        pytest.param(b"a,b\n" + b"1,x\n" * 9000 + b"1,\xe9\n", "line 9002.*set encoding", id="not UTF-8"),
    ],
)
def test_faults_name_their_place(text, message, load):
    with pytest.raises(glade.InputError, match=f"data.csv.*{message}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("a;b\n1,5;x\n2,25;y\n", {}, [1.5, 2.25]),
        ("a;b\n1.234;2,5\n", {}, [1234]),
        ("a;b\n1,234;x\n", {"decimal": ","}, [1.234]),
        ("a,b\n01/02/2024,x\n", {"date_format": "%d/%m/%Y"}, [date(2024, 2, 1)]),
        ("a,b\n01/02/2024,x\n", {"conventions": ["month first"]}, [date(2024, 1, 2)]),
        ("a,b\n20240102,x\n", {"date_format": "%Y%m%d", "types": {"a": "date"}}, [date(2024, 1, 2)]),
        ("a,b\n007,x\n", {"types": {"a": "int"}}, [7]),
        ("a,b\n-999,x\n5,y\n", {"missing": ["-999"]}, [None, 5]),
        ("x,y\n1,2\na,b\n3,4\n", {"skip_rows": 2}, [3]),
        ("a,2024\nx,1\n", {"header": True}, ["x"]),
        ("a b\n1 2\n", {"delimiter": " "}, [1]),
        ('a,b\n"x\\"y",1\n', {}, ['x"y']),
        ("a,b\né,1\n".encode("cp1252"), {"encoding": "cp1252"}, ["é"]),
        ("a\tb\r\né\t1\r\n".encode("utf-16"), {"encoding": "utf-16"}, ["é"]),
    ],
)
def test_what_settles_a_doubt(text, options, values, load, contents):
    assert contents(load(text, **options))["a"] == values


def test_a_given_type_is_enforced(load):
    with pytest.raises(glade.InputError, match=r"line 3, column 'a': '2\.5' cannot be read as int"):
        load("a,b\n1,x\n2.5,y\n", types={"a": "int"})
    with pytest.raises(glade.InputError, match="did you mean 'price'"):
        load(TEXT, types={"prize": "int"})


def test_what_was_skipped_or_guessed_is_reported(load, caplog):
    load("Sales\n" + TEXT + ",,\n")
    load("1,2\n" * 20 + "3,oops\n", header=False)
    load("1,2\n3,4\n")
    for message in (
        "skipped 1 line(s)",
        "skipped 1 row(s)",
        "line 21, column 'column1': 'oops'",
        "read as data",
    ):
        assert message in caplog.text


def test_a_new_file_is_read_like_the_old(load, contents):
    options = json.loads(json.dumps(load("zip,day,end,y\nx1,13/01/2024,2024-01-01,1\n").read_options))
    new = load("day,zip,end\n01/02/2024,42,\n", **options)
    assert contents(new) == {"day": [date(2024, 2, 1)], "zip": ["42"], "end": [None]}
    assert new["end"].type == "date"


def test_several_files_are_matched_by_name(tmp_path, contents):
    (tmp_path / "days").mkdir()
    (tmp_path / "days/1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "days/2.csv").write_text("b;a\ny;2.5\n")
    for source in (tmp_path / "days/*.csv", tmp_path / "days"):
        assert contents(glade.import_table(source, tmp_path / "table")) == {"a": [1, 2.5], "b": ["x", "y"]}
    (tmp_path / "days/3.csv").write_text("a\n3\n")
    with pytest.raises(glade.InputError, match=r"3\.csv.*lacks \['b'\]"):
        glade.import_table(tmp_path / "days", tmp_path / "table")
    assert glade.import_table(tmp_path / "days", tmp_path / "table", columns=["a"]).rows == 3
    assert list(glade.preview(tmp_path / "days/1.csv").columns) == ["a", "b"]


def test_csv_spectrum(public_data, tmp_path, contents):
    files = list((public_data / "formats/csv-spectrum").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        values = contents(glade.import_table(file, tmp_path / "table"))
        rows = json.loads(file.with_suffix(".json").read_bytes())
        spelt = {name: ["" if value is None else str(value) for value in values[name]] for name in values}
        assert spelt == {name: [row[name] for row in rows] for name in rows[0]}, file


@pytest.mark.parametrize("name", ["adult.test.csv.gz", "wdbc.csv", "casp.csv.gz"])
def test_public_files_match_pandas(name, public_data, tmp_path, contents):
    frame = pd.read_csv(public_data / "csv" / name, skipinitialspace=True)
    assert contents(glade.import_table(public_data / "csv" / name, tmp_path / "table")) == frame.to_dict(
        "list"
    )


@pytest.mark.parametrize(
    "text", [",x\n0,5\n1,6\n2,7\n", '"","x"\n"31",5\n"2",6\n"17",7\n', ",Unnamed: 0,x\n0,0,5\n1,1,6\n2,2,7\n"]
)
def test_a_frame_s_row_numbers_are_left_out_unless_asked_for(load, contents, text):
    assert contents(load(text)) == {"x": [5, 6, 7]}
    kept = load(text, types={"column0": "int"})
    assert "column0" in kept and "column0" in load(text, **kept.read_options)


def test_other_unnamed_columns_are_data(load):
    for text in (",x\na,5\nb,6\n", ",x\n1,5\n1,6\n0,7\n", ",x\n0.5,5\n1.5,6\n"):
        assert list(load(text).columns) == ["column0", "x"]


@pytest.mark.parametrize(
    ("footer", "lines"), [("Total,900", 1), ('"Grand total:",900\r\n\r\nSource: us,\r\n', 2)]
)
def test_a_row_of_totals_is_refused_until_it_is_settled(load, contents, small_blocks, footer, lines):
    clean = "id,amount\n" + "".join(f"{row},3\n" for row in range(300))
    with pytest.raises(glade.InputError, match=f"line 302: .* skip_footer = {lines} "):
        load(clean + footer)
    assert contents(load(clean + footer, skip_footer=lines)) == contents(load(clean))
    assert load(clean + footer, skip_footer=0).rows == 300 + lines


def test_numbers_of_every_length_are_rounded_as_python_rounds_them(load, contents):
    random = np.random.default_rng(0)
    wholes = [int(random.integers(-(2**63), 2**63)) >> shift for shift in range(64) for _ in range(10)]
    digits = [str(abs(n)).zfill(random.integers(36)) for n in wholes]
    points = [random.integers(len(text) + 1) for text in digits]
    floats = [f"{'-' * (at % 2)}{text[:at]}.{text[at:]}" for text, at in zip(digits, points, strict=True)]
    rows = "".join(f"{whole},{text}\n" for whole, text in zip(wholes, floats, strict=True))
    assert contents(load("a,b\n" + rows)) == {"a": wholes, "b": list(map(float, floats))}


@pytest.mark.parametrize("cell", ["1.2.3", "--1", "-.", "1-2", "1.5x", "1:5", "1/5"])
def test_a_late_cell_that_only_resembles_a_number_is_not_one(cell, load, contents):
    assert contents(load("a,b\n" + "1,0.5\n" * 300 + f"1,{cell}\n"))["b"][-1] == cell


def test_many_distinct_texts_keep_apart(load, contents):
    texts = [f"{'x' * (n % 23)}{n % 2500}y" for n in range(6000)] * 2
    table = load("a,b\n" + "".join(f"1,{text}\n" for text in texts))
    assert contents(table)["b"] == texts
    assert sorted(table["b"].dictionary) == sorted(set(texts))


def test_a_first_row_of_data_is_not_taken_for_units(load):
    assert load("a,b\nOslo,unknown\nRome,1\nBern,2\n").rows == 3
    assert load("a,b\ntwo,four\n1,1\n2,2\n3,3\n").rows == 4
    assert load("a,b\nkg,pieces\n1,1\n2,2\n3,3\n").rows == 3
    assert list(load("name,,score\nann,x,absent\nbob,y,1\ncy,z,2\n").columns) == ["name", "column1", "score"]
    assert load("a,b\n$1,$2\n1,1\n2,2\n").rows == 3
    assert load("a,b\nx,\n1,1\n2,2\n", types={"a": "text"}).rows == 3
    assert load("a,b\nunknown,unknown\n1,1\n2,2\n", missing=["unknown"]).rows == 3


@pytest.mark.parametrize("place", [0, 20, 399])
def test_a_model_refuses_numbers_that_one_cell_made_text(place, load, small_blocks):
    text = "x,label\n" + "".join(f"{'about 3' if n == place else n / 8},{n % 2}\n" for n in range(400))
    with pytest.raises(glade.InputError, match=f"line {place + 2}, column 'x': 'about 3' is not a number"):
        glade.run(glas.Logistic(), load(text))
    assert glade.as_table(load(text).path, types={"x": "text"})["x"].doubt is None
    assert load(text, types={"x": "text"})["x"].doubt is None
    assert load(text, missing=["about 3"])["x"].type == "float"


@pytest.mark.parametrize("delimiter", "\t|;")
@pytest.mark.parametrize("text", ["good\n\nbad", "so, so\nyes, no\n\nup and down"])
def test_line_breaks_in_quotes_do_not_hide_the_delimiter(tmp_path, delimiter, text):
    rows = [["id", "text", "score"], *([str(n), f'"{text}"', "0.5"] for n in range(300))]
    (tmp_path / "reviews.csv").write_text("\n".join(map(delimiter.join, rows)))
    table = glade.as_table(tmp_path / "reviews.csv")
    assert list(table.columns) == rows[0] and table["text"].to_arrow().to_pylist() == [text] * 300
