import numpy as np
import pyarrow as pa
import pytest

import glade
from glas.features import Target


def encoded(labels, weights=None, **options):
    table = glade.as_table({"y": labels} | ({} if weights is None else {"w": weights}))
    target = Target.fit(table, "y", weight=None if weights is None else "w", **options)
    return target, *target.rows(glade.Chunk(table, np.array([[0, table.rows]])))


@pytest.mark.parametrize(
    "labels", [[1, 0], [1.0, -1.0], ["yes", "no"], [True, False], [4000, 2000], [0.7, 0.2]]
)
def test_the_greater_label_is_positive(labels):
    target, y, weights = encoded([*labels, labels[0]])
    assert (target.classes, y.tolist(), weights) == (labels[::-1], [1, -1, 1], None)
    assert target.totals.tolist() == [1, 2]


def test_one_row_of_a_middle_label_makes_a_third_class():
    labels = np.tile([0, 2], 200_000)
    labels[-1] = 1
    target, y, _ = encoded(labels)
    assert target.classes == [0, 1, 2]
    assert np.array_equal(y, labels)


@pytest.mark.parametrize(("labels", "positive"), [([1, 2, 3], 2), ([1, 2, 3], "2"), (["1", "2", "x"], 2)])
def test_positive_sets_one_class_against_the_rest(labels, positive):
    target, y, _ = encoded(labels, positive=positive)
    assert (target.classes, y.tolist()) == (["not 2", labels[1]], [-1, 1, -1])


def test_balanced_classes_share_the_weight_equally():
    target, _, weights = encoded(["a", "a", "a", "b"], [1.0, 2.0, 3.0, 2.0], class_weight="balanced")
    np.testing.assert_allclose(weights, [2 / 3, 4 / 3, 2, 4])
    np.testing.assert_allclose(target.totals, [4, 4])


def test_weighted_moments_of_a_regression():
    random = np.random.default_rng(0)
    y, weights = 1e9 + random.normal(size=300_000), random.uniform(size=300_000)
    target, _, _ = encoded(y, weights, regression=True)
    mean = np.average(y, weights=weights)
    assert target.mean == pytest.approx(mean, abs=1e-5)
    assert target.variance == pytest.approx(np.average((y - mean) ** 2, weights=weights), rel=1e-5)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1, 1], {}, "only one class, 1"),
        ([1, 0], {"weights": [1.0, 0.0]}, "only one class, 1, with a weight above zero"),
        ([1, 0], {"weights": [0, 0]}, "every weight in column 'w' is zero"),
        ([1, 0], {"weights": [1, -1]}, "column 'w', row 2: the weight is negative"),
        (pa.array([1, None, 0]), {}, "column 'y', row 2: the label is missing"),
        ([0.1, 0.2, 0.4], {}, "use least_squares"),
        (np.arange(20_000), {}, "more than 10,000 distinct values"),
        (["spam", "ham"], {"positive": "spma"}, "did you mean 'spam'"),
        (["a", "b"], {"regression": True}, "must hold single numbers"),
    ],
)
def test_unusable_labels_and_weights_are_refused(labels, options, message):
    with pytest.raises(glade.InputError, match=message):
        encoded(labels, **options)
