import gzip
import itertools

import numpy as np
import pytest

import data_gen
import glade
import glas

NAMES = {
    "word": [["John", "Smith"], ["New", "York"]],
    "label": [["B-PER", "I-PER"], ["B-LOC", "I-LOC"]],
}


def generated(rows, draw=0):
    return glade.as_table(
        data_gen.Sequences(rows=rows, length=8, entities=2, vocabulary=200, draw=draw).in_memory()
    )


def train(data, workers=2, **options):
    return glade.run(glas.CRF(**options), data, workers=workers).value


@pytest.fixture(scope="module")
def sentences():
    return generated(600)


SMALL = "U0:%x[0,0]\nU1:%x[0,1]\nU2:%x[-1,1]\nB"


@pytest.fixture(scope="module")
def optimum(sentences):
    model = train(sentences, template=SMALL, tolerance=1e-5)
    assert model.converged
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "bgd", "candidates": 4, "approximate": False, "max_iterations": 150},
        {"method": "bgd", "candidates": 4, "max_iterations": 150},
        {"method": "sgd", "max_iterations": 20},
        {"method": "sgd", "candidates": 3, "approximate": False, "max_iterations": 20},
        {"method": "sgd", "candidates": 2, "batch_size": "auto", "max_iterations": 20},
        {"method": "sgd", "parallel": "lock", "max_iterations": 20},
        {"method": "sgd", "parallel": "no_lock", "max_iterations": 20},
    ],
    ids=str,
)
def test_every_method_nears_the_optimum(sentences, optimum, options):
    model = train(sentences, template=SMALL, **options)
    assert optimum.objective * (1 - 1e-4) <= model.objective <= optimum.objective * 1.05


@pytest.mark.parametrize(
    "options", [{"method": "bgd", "candidates": 4}, {"method": "sgd", "candidates": 2}], ids=str
)
def test_approximate_descent_ends_passes_early(options):
    data = data_gen.Sequences(rows=200_000, length=2, entities=2, vocabulary=30).in_memory()
    result = glade.run(glas.CRF(template=SMALL, max_iterations=5, **options), data, error=0.05, workers=2)
    assert any(record.get("rows", result.rows) < result.rows for record in result.history)
    assert result.value.evaluate(data)["accuracy"] > 0.75


def test_very_long_sentences_are_tagged_about_as_well_as_at_the_optimum():
    training, test = (
        data_gen.Sequences(rows=6, length=1000, entities=2, vocabulary=200, draw=draw).in_memory()
        for draw in (0, 1)
    )
    default, optimum = (train(training, tolerance=tolerance) for tolerance in (None, 1e-2))
    assert default.evaluate(test)["accuracy"] > optimum.evaluate(test)["accuracy"] - 0.01


def test_an_impossible_transition_is_never_predicted():
    model = train(NAMES, l2=0.01, template="U:%x[0,0]\n")
    words = [list(pair) for pair in itertools.product(["John", "Smith", "New", "York"], repeat=2)]
    assert model.tag({"word": NAMES["word"]}) == NAMES["label"]
    for first, second in model.tag({"word": words}):
        assert first.startswith("B-")
        assert second.startswith("B-") or second[2:] == first[2:]
    assert not model.transitions[np.isfinite(model.transitions)].any()  # the template has no B line


def test_the_same_seed_and_workers_give_the_same_model(sentences):
    assert np.array_equal(train(sentences).weights, train(sentences).weights)


def test_feature_dicts_train_from_memory_and_from_disk(tmp_path):
    rng = np.random.default_rng(0)
    heights = [rng.normal(0, 1000, rng.integers(1, 6)) for _ in range(200)]
    tokens = [[{"height": height, "noise": str(rng.integers(3))} for height in row] for row in heights]
    labels = [["up" if height > 0 else "down" for height in row] for row in heights]
    stored = glade.import_table(glas.feature_table(tokens, labels), tmp_path / "table")
    for data in (glas.feature_table(tokens, labels), stored):
        train(data, workers=1).save(tmp_path / "model.npz")
        model = glade.load_model(tmp_path / "model.npz")
        assert model.evaluate(stored)["accuracy"] > 0.97
        assert model.tag(glas.feature_table([[{"height": 900, "new": 1}, {"height": -900}], []])) == [
            ["up", "down"],
            [],
        ]


def test_a_conll_file_is_tagged_in_order_with_or_without_labels(tmp_path):
    lines = [
        [f"w{(s + t) % 7} T{t % 2} {'BO'[(s + t) % 7 > 2]}" for t in range(1 + s % 3)] for s in range(60)
    ]
    (tmp_path / "train").write_text("\n\n".join("\n".join(sentence) for sentence in lines) + "\n")
    (tmp_path / "bare").write_text(
        "\n\n".join("\n".join(line[:-2] for line in sentence) for sentence in lines) + "\n"
    )
    train(tmp_path / "train", workers=1).save(tmp_path / "model.npz")
    model, fields = (
        glade.load_model(tmp_path / "model.npz"),
        [line.split() for line in itertools.chain(*lines)],
    )
    for name in ("train", "bare"):
        predicted = model.predict(tmp_path / name).to_pydict()
        assert predicted["word"] == [word for word, _, _ in fields]
        assert predicted["prediction"] == [label for _, _, label in fields]
        assert predicted["sentence"] == [s for s, sentence in enumerate(lines) for _ in sentence]
    with pytest.raises(glade.InputError, match="unknown column 'label'"):
        model.evaluate(tmp_path / "bare")
    assert model.largest_coefficients(1)[0][0].startswith("U")


def test_labels_unseen_in_training_count_as_errors():
    model = train(NAMES)
    scores = model.evaluate(NAMES | {"label": [["B-PER", "I-PER"], ["B-ORG", "I-ORG"]]})
    assert (scores["accuracy"], scores["f1"], scores["unseen_labels"]) == (0.5, 0.5, ["B-ORG", "I-ORG"])
    with pytest.raises(glade.InputError, match="none of the data's labels"):
        model.evaluate(NAMES | {"label": [["x", "y"], ["x", "y"]]})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": [["O", "O"], ["O", "O"]]}, {}, "from 2 to"),
        ({"label": [["A", "B"], ["A"]]}, {}, "sentence 2 has 1 items in column 'label'"),
        ({"label": [["A", "B"], ["A", None]]}, {}, "sentence 2, token 2 has no label"),
        ({"label": ["A", "B"]}, {}, "list of strings"),
        ({"word": [1, 2]}, {}, "each sentence's words"),
        ({}, {"template": "no such file"}, "cannot read the template"),
        ({}, {"min_count": 9}, "no attribute occurs"),
        ({}, {"l2": -1}, "l2 must be"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(glade.InputError, match=message):
        train(NAMES | change, **options)


def test_a_model_file_with_short_weights_is_refused(tmp_path):
    train(NAMES).save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "model.npz", **arrays | {"coef": arrays["coef"][:-1]})
    with pytest.raises(glade.InputError, match="damaged"):
        glade.load_model(tmp_path / "model.npz")


def test_conll2000_by_the_shared_tasks_scorer(public_data):
    import conlleval

    test = public_data / "sequence/conll2000.test.txt.gz"
    model = train(public_data / "sequence/conll2000.train.txt.gz")
    predicted = iter(model.predict(test)["prediction"].to_pylist())
    lines = gzip.decompress(test.read_bytes()).decode().splitlines()
    theirs = conlleval.evaluate(f"{line} {next(predicted)}" if line else "" for line in lines)["overall"]
    ours = model.evaluate(test)
    assert ours["f1"] == pytest.approx(theirs["chunks"]["evals"]["f1"])
    assert ours["f1"] >= 0.935
