import numpy as np
import pytest
import scipy.sparse
from sklearn.cluster import KMeans

import glade
import glas


def blobs(rows, width, k, spread=1.0):
    random = np.random.default_rng(width)
    return random.normal(size=(rows, width)) + spread * random.normal(size=(k, width))[np.arange(rows) % k]


@pytest.mark.parametrize(("width", "k"), [(1, 1), (3, 5), (8, 4), (21, 18)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_equals_scikit_learn_from_the_same_start(form, width, k):
    x = blobs(5003, width, k)
    expected = KMeans(k, init=x[:k], n_init=1, tol=0).fit(x)
    with glade.Engine(workers=3, chunk_rows=701) as engine:
        model = engine.run(glas.KMeans(k, start=x[:k], tolerance=0), {"x": form(x)}).value
    assert model.converged
    np.testing.assert_allclose(model.centers, expected.cluster_centers_, atol=1e-9)
    assert model.objective == pytest.approx(expected.inertia_)
    assert model.sizes.tolist() == np.bincount(expected.labels_).tolist()
    assert model.predict({"x": form(x)})["prediction"].to_pylist() == expected.labels_.tolist()


def test_the_start_finds_small_distant_clusters():
    x = blobs(120_000, 4, 6, spread=30)
    x[500:503] += 1e5
    model = glade.run(glas.KMeans(7), {f"x{j}": column for j, column in enumerate(x.T)}).value
    assert sorted(model.sizes) == [3, 19_999, 19_999, 19_999, 20_000, 20_000, 20_000]


def test_close_clusters_far_from_the_others_in_float32():
    start = np.array([[0.0], [1], [2], [1e5], [1e5 + 1]])
    x = (start.repeat(100, axis=0) + np.random.default_rng(0).uniform(-0.3, 0.3, (500, 1))).astype(np.float32)
    model = glade.run(glas.KMeans(5, start=start), {"x": x}).value
    assert model.sizes.tolist() == [100] * 5
    assert model.objective == pytest.approx(x.astype(float).reshape(5, 100).var(axis=1).sum() * 100, rel=1e-3)


def test_an_empty_cluster_moves_to_the_data():
    model = glade.run(glas.KMeans(2, start=[[0, 0], [1e6, 1e6]]), {"x": blobs(200, 2, 2, spread=50)}).value
    assert model.sizes.tolist() == [100, 100]


def test_too_few_distinct_rows():
    with pytest.raises(glade.InputError, match="only 2 distinct rows"):
        glade.run(glas.KMeans(3), {"x": np.tile([0.1, 0.7], 50)})


def test_a_filtered_fit_saves_and_loads(tmp_path):
    data = {"x": blobs(600, 2, 3, spread=50), "blob": np.arange(600) % 3}
    model = glade.run(glade.Where("blob > 0", glas.KMeans(2)), data).value
    assert model.sizes.tolist() == [200, 200]
    model.save(tmp_path / "clusters.npz")
    loaded = glade.load_model(tmp_path / "clusters.npz")
    assert loaded.summary() == model.summary()
    assert loaded.evaluate({"x": data["x"][data["blob"] > 0]})["objective"] == pytest.approx(model.objective)
