import numpy as np
import pytest

import glade
import glas
from glas.models.crf.attributes import UNKNOWN, TemplateAttributes
from glas.models.crf.tagging import Scheme
from glas.models.crf.template import parse_template

TABLE = {"word": [["He", "ran", "Covid-19"], ["Go"]], "c1": [["P", "V", "N"], ["V"]]}


def names(attributes, table):
    read = attributes.read(table, np.array([[0, table.rows]]))
    return [None if key == UNKNOWN else attributes.name(key) for key in read.attributes.tolist()]


def attributes_of(text):
    return TemplateAttributes.of(parse_template(text, list(TABLE)), glade.as_table(TABLE))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("U:%x[-2,0]", ["U:_B-2", "U:_B-1", "U:He", "U:_B-2"]),
        ("U1:%x[0,1]/%x[2,c1]", ["U1:P/N", "U1:V/_B+1", "U1:N/_B+2", "U1:V/_B+2"]),
        ("U%shape[0,0] %lower[0,0]", ["UAa he", "Ua ran", "UAa-0 covid-19", "UAa go"]),
        ("U%prefix1[0,0]%suffix2[0,0]", ["Uhhe", "Uran", "Uc19", "Uggo"]),
        ("Ubias", ["Ubias"] * 4),
    ],
)
def test_a_line_expands_as_in_crfpp(line, expected):
    assert names(attributes_of(f"# comment\n\n{line}\nB"), glade.as_table(TABLE)) == expected


def test_another_table_gets_the_same_keys_and_its_new_words_none():
    other = glade.as_table({"word": [["new", "RAN", "He"]], "c1": [["N", "N", None]]})
    bound = attributes_of("U0:%x[0,0]/%x[0,1]\nU1:%lower[0,0]\nU2:%x[0,0]").bound_to(other)
    assert names(bound, other) == [None, None, None, None, "U1:ran", None, None, "U1:he", "U2:He"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("U:%x[0,0]\nU:%x[0,2]", "line 2.*no column 2"),
        ("U:%x[0,wrod]", "did you mean 'word'"),
        ("U:%sufix3[0,0]", "did you mean 'suffix3'"),
        ("U:%x[0]", "must look like"),
        ("U:%x[1000,0]", "at most 100"),
        ("U:%x[0,0]\nB01:%x[0,0]", "line 2.*cannot hold macros"),
        ("X:%x[0,0]", "must start with"),
        ("B\n", "no U line"),
        ("U" + "%x[0,0]" * 40, "fewer macros"),
    ],
)
def test_a_faulty_template_is_refused(text, message):
    with pytest.raises(glade.InputError, match=message):
        attributes_of(text)


def test_feature_dicts_are_flattened():
    token = {"w": "a", "title": True, "no": False, "len": 2.5, "next": {"w": "b"}, "in": ["x"], "gap": None}
    table = glas.feature_table([[token, ["plain"]]])
    assert table["attributes"].to_arrow().to_pylist() == [
        ["w=a", "title", "len", "next=w=b", "in=x", "plain"]
    ]
    assert table["attribute_values"].items.values.tolist() == [1, 1, 2.5, 1, 1, 1]
    assert table["attribute_counts"].items.values.tolist() == [5, 1]
    with pytest.raises(glade.InputError, match="sentence 1, token 2: feature 'x' is nan"):
        glas.feature_table([[{}, {"x": float("nan")}]])


def test_entities_follow_the_conll_rules():
    labels = ["O", "B-A", "I-A", "B-B", "I-B"]
    truth = np.array(
        [labels.index(label) for label in ["B-A", "I-A", "O", "I-B", "I-B", "B-B", "I-A", "I-A"]]
    )
    first, last = Scheme(labels).spans(truth, np.array([0, 7, 8]))
    assert list(zip(first, last, strict=True)) == [(0, 1), (3, 4), (5, 5), (6, 6), (7, 7)]


def test_bioes_entities_must_be_closed():
    labels = ["O", "B-A", "I-A", "E-A", "S-A", "edge"]
    allowed = Scheme(labels[:-1]).allowed(seen=np.zeros((6, 6), bool))
    followers = {
        label: [labels[k] for k in np.flatnonzero(row)] for label, row in zip(labels, allowed, strict=True)
    }
    assert followers["B-A"] == followers["I-A"] == ["I-A", "E-A"]
    assert followers["O"] == followers["E-A"] == followers["edge"] == ["O", "B-A", "S-A", "edge"]
