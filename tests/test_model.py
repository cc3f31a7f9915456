import json
from dataclasses import dataclass

import numpy as np
import pytest

import glade
from glade import model as model_module
from glade import prediction


@dataclass
class Repeater(glade.Model):
    """Predicts x * factor + 0, x * factor + 1, ..., as many times as the column `times` says."""

    factor: np.ndarray
    kind = "repeater"
    objective, converged, reason = 1.5, True, "it was given"

    def contents(self):
        return {"factor": self.factor}, {}

    @classmethod
    def from_contents(cls, arrays, settings):
        return cls(arrays["factor"])

    def predictor(self, table):
        return lambda chunk: {"prediction": expected(chunk["x"] * self.factor, chunk["times"])}

    def outputs_per_row(self, chunk):
        return chunk["times"]

    def metrics(self, table):
        return {"rows": sum(self.map_chunks(table, len))}


def expected(x, times):
    return np.repeat(x, times) + np.arange(times.sum()) - np.repeat(np.cumsum(times) - times, times)


@pytest.fixture
def saved(tmp_path):
    Repeater(np.array([10])).save(tmp_path / "m.npz")
    return tmp_path / "m.npz"


@pytest.mark.parametrize("bucket_rows", [64, 10_000])
def test_a_shuffled_table_is_predicted_in_source_order(tmp_path, monkeypatch, bucket_rows):
    monkeypatch.setattr(prediction, "BUCKET_ROWS", bucket_rows)
    monkeypatch.setattr(prediction, "MOST_CHUNK_ROWS", 97)
    data = {"x": np.arange(1000), "times": np.random.default_rng(0).integers(0, 4, 1000)}
    table = glade.import_table(data, tmp_path / "t.glade")
    model = Repeater(np.array([10]))
    assert not np.array_equal(table["x"].values, data["x"])
    for source in (table, data):
        np.testing.assert_array_equal(
            model.predict(source)["prediction"], expected(10 * data["x"], data["times"])
        )
    assert model.evaluate(table) == {"rows": 1000}


def test_no_rows_give_an_empty_prediction_and_no_score():
    nothing = {"x": np.arange(0), "times": np.arange(0)}
    assert Repeater(np.array([1])).predict(nothing).to_pydict() == {"prediction": []}
    with pytest.raises(glade.InputError, match="no rows"):
        Repeater(np.array([1])).evaluate(nothing)


def test_a_saved_model_comes_back(saved, monkeypatch):
    monkeypatch.setattr(model_module, "_model_class", {"repeater": Repeater}.get)
    model = glade.load_model(saved)
    assert model.factor == [10]
    assert model.summary() == {
        "kind": "repeater",
        "objective": 1.5,
        "converged": True,
        "reason": "it was given",
    }


@pytest.mark.parametrize(
    ("change", "message"), [({"kind": "os:system"}, "unknown kind"), ({"version": 99}, "99")]
)
def test_a_foreign_header_is_refused(saved, change, message):
    with np.load(saved) as arrays:
        header = json.loads(arrays["glade_model"].tobytes()) | change
    np.savez(saved, glade_model=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(glade.InputError, match=message):
        glade.load_model(saved)


def test_a_truncated_or_absent_file_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:100])
    with pytest.raises(glade.InputError, match="damaged"):
        glade.load_model(saved)
    with pytest.raises(glade.InputError, match="cannot read"):
        glade.load_model(saved.with_name("absent.npz"))


def test_a_failed_save_leaves_the_old_file_alone(saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match="pickle"):
        Repeater(np.array([object()])).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
