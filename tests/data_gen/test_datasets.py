import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import data_gen
import glade
from data_gen import dataset
from data_gen.__main__ import main


def comparable(data):
    return [
        (values.indices.tolist(), values.data.tolist()) if scipy.sparse.issparse(values) else values.tolist()
        for values in data.values()
    ]


@pytest.mark.parametrize("name", data_gen.DATASETS)
def test_the_seed_alone_decides_the_rows(name, monkeypatch):
    monkeypatch.setattr(dataset, "BATCH_VALUES", 5000)
    make = data_gen.DATASETS[name]
    rows = comparable(make(rows=300).in_memory())
    monkeypatch.setattr("glade.storage.threads.thread_count", lambda: 5)
    assert comparable(make(rows=300).in_memory()) == rows
    assert comparable(make(rows=300, seed=1).in_memory()) != rows
    assert comparable(make(rows=300, draw=1).in_memory()) != rows


@pytest.mark.parametrize("name", data_gen.DATASETS)
def test_the_command_writes_a_table(name, tmp_path):
    main([name, str(tmp_path / "t"), "--rows", "120", "--seed", "3"])
    table = glade.open_table(tmp_path / "t")
    assert (table.rows, table.shuffled) == (120, True)
    assert list(table.columns) == list(data_gen.DATASETS[name](rows=1).in_memory())


def test_a_table_holds_the_rows_that_memory_does(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "BATCH_VALUES", 500)
    rows = data_gen.Classify(rows=333, width=7)
    np.testing.assert_array_equal(rows.write(tmp_path / "t")["features"].values, rows.in_memory()["features"])


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (data_gen.Classify, {"width": 10}),
        (data_gen.Sparse, {"width": 2000, "nonzeros": 10}),
        (data_gen.Splice, {"width": 1000, "positives": 0.1}),
    ],
)
def test_labels_are_learnable_but_noisy(make, options):
    train, test = (make(rows=3000, draw=draw, **options).in_memory() for draw in (0, 1))
    model = LogisticRegression(solver="liblinear").fit(train["features"], train["label"])
    assert 0.75 < roc_auc_score(test["label"], model.decision_function(test["features"])) < 0.99


def test_correlated_features_are_badly_conditioned_and_scaled():
    features = data_gen.Classify(rows=5000, width=50, correlated=True).in_memory()["features"]
    assert features.dtype == np.float32
    assert np.linalg.cond(np.corrcoef(features.T)) > 200
    assert features.std(axis=0).max() > 100 * features.std(axis=0).min()


@pytest.mark.parametrize(("width", "nonzeros"), [(1_000_000, 55), (50_000_000, 3), (5000, 2000)])
def test_sparse_rows_have_the_stated_length_and_sorted_indices(width, nonzeros):
    rows = 200_000 // nonzeros
    features = data_gen.Sparse(rows=rows, width=width, nonzeros=nonzeros).in_memory()["features"]
    features.check_format()
    assert features.has_canonical_format
    assert features.nnz / rows == pytest.approx(nonzeros, rel=0.02)


def test_an_inside_tag_only_continues_its_own_entity():
    for tags in data_gen.Sequences(rows=200).in_memory()["label"].to_pylist():
        assert all(
            tag[0] != "I" or before[2:] == tag[2:] for before, tag in zip(["O", *tags], tags, strict=False)
        )


def test_a_bad_size_exits_with_2(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["sparse", str(tmp_path / "t"), "--rows", "-1"])
    assert "rows must be at least 0" in capsys.readouterr().err
