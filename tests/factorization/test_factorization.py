import numpy as np
import pandas as pd
import pytest

import data_gen
import glade
import glas
from glas.models.factorization import grid, recommend, rounds


def generated(rows=8000, draw=0):
    return data_gen.Ratings(rows=rows, users=120, items=60, rank=2, draw=draw).in_memory()


def train(data, workers=2, **options):
    return glade.run(glas.Factorization(**{"rank": 4} | options), data, workers=workers).value


@pytest.fixture(scope="module")
def model():
    return train(generated())


def rmse(model):
    return model.evaluate(generated(draw=1))["rmse"]


@pytest.mark.parametrize(
    "options",
    [
        {"l2": 0.4},
        {"tolerance": 1e-4},
        {"method": "bgd", "l2": 0.4, "candidates": 4, "approximate": False, "max_iterations": 100},
        {"method": "bgd", "max_iterations": 100},
        {"method": "sgd", "max_iterations": 40},
        {"method": "sgd", "l2": 0.4, "candidates": 3, "approximate": False, "max_iterations": 40},
        {"method": "sgd", "l2": 0.4, "batch_size": "auto", "max_iterations": 40},
    ],
    ids=str,
)
def test_every_method_finds_the_hidden_factors(model, options):
    biases_alone = train(generated(), l2=1.0, method="sgd", max_iterations=1)
    assert rmse(train(generated(), **options)) < min(1.03 * rmse(model), 0.9 * rmse(biases_alone))


@pytest.mark.parametrize(
    "options", [{"method": "bgd", "candidates": 4}, {"method": "sgd", "candidates": 2}], ids=str
)
def test_approximate_descent_ends_passes_early(options):
    trainer = glas.Factorization(rank=4, l2=0.4, max_iterations=40, **options)
    result = glade.run(trainer, generated(1_000_000), error=0.02, workers=2)
    assert any(record.get("rows", result.rows) < result.rows for record in result.history)
    assert rmse(result.value) < 0.66


def saved_scores(model, data):
    saved, _ = model.contents()
    u, i = np.searchsorted(saved["users"], data["user"]), np.searchsorted(saved["items"], data["item"])
    p, q, a, b = (
        saved[name].astype(float) for name in ("user_factors", "item_factors", "user_bias", "item_bias")
    )
    lengths = np.sqrt(np.bincount(u)) @ (p**2).sum(axis=1) + np.sqrt(np.bincount(i)) @ (q**2).sum(axis=1)
    penalty = model.l2 / 2 * (lengths + 4 / data["rating"].std() * (a @ a + b @ b))
    return data["rating"].mean() + a[u] + b[i] + (p[u] * q[i]).sum(axis=1), penalty


def documented_objective(model, data):
    scores, penalty = saved_scores(model, data)
    return ((data["rating"] - scores) ** 2).sum() / 2 + penalty


def test_the_objective_is_the_documented_one_of_the_saved_arrays(model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded, data = glade.load_model(tmp_path / "model.npz"), generated()
    assert model.objective == pytest.approx(documented_objective(loaded, data), rel=1e-5)
    predicted = loaded.predict(data)["prediction"].to_numpy()
    assert predicted == pytest.approx(saved_scores(model, data)[0].clip(0.5, 5), abs=1e-5)


def test_the_penalty_follows_the_noise():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.permutation(6000)[:4000], 60)
    taste = (rng.normal(size=(100, 2))[users] * rng.normal(size=(60, 2))[items]).sum(axis=1)
    clean, noisy = (
        train({"user": users, "item": items, "rating": taste + rng.normal(0, noise, 4000)}, rank=8)
        for noise in (0.02, 2.0)
    )
    assert clean.l2 < noisy.l2 / 10
    assert clean.converged
    assert clean.evaluate({"user": users, "item": items, "rating": taste})["rmse"] < 0.05


def test_the_chosen_penalty_given_back_is_as_good():
    chosen = train(generated(), rank=32)
    assert rmse(train(generated(), rank=32, l2=chosen.l2)) < 1.01 * rmse(chosen)


def test_ratings_a_hundred_times_larger_give_a_hundred_times_the_error(model):
    def scaled(data):
        return data | {"rating": 100 * data["rating"]}

    assert train(scaled(generated())).evaluate(scaled(generated(draw=1)))["rmse"] == pytest.approx(
        100 * rmse(model), rel=0.01
    )


@pytest.mark.parametrize(
    "disguise",
    [
        lambda ids: np.char.add("é", ids.astype(str)),
        lambda ids: ids.astype(np.int64) * 10**15 - 10**16,
        lambda ids: ids.astype(np.uint64) + np.uint64(2**63),
        lambda ids: ids.astype(np.float64),
        lambda ids: ids / 8,
        lambda ids: ids.astype("datetime64[D]"),
    ],
    ids=["text", "sparse", "uint64", "whole floats", "fractions", "dates"],
)
def test_ids_may_be_of_any_type(model, disguise, tmp_path):
    training, test = (data | {"user": disguise(data["user"])} for data in (generated(), generated(draw=1)))
    train(training).save(tmp_path / "model.npz")
    scores = glade.load_model(tmp_path / "model.npz").evaluate(test)
    assert scores["rows_with_unknown_user"] == 0
    assert scores["rmse"] == pytest.approx(rmse(model), rel=0.02)


def test_text_and_number_ids_match_and_unknown_ones_are_flagged(model, tmp_path):
    by_text = train(generated() | {"user": generated()["user"].astype(str)})
    (tmp_path / "new.csv").write_text("user,item\n42,7\nnew,7\n42,999\n,999\n")
    for one in (model, by_text):
        known = one.predict({"user": [42], "item": [7]}).to_pylist()[0]
        new = one.predict(tmp_path / "new.csv").to_pydict()
        assert not known["fallback"]
        assert new["fallback"] == [False, True, True, True]
        user = one.users.to_arrow().cast("string").to_pylist().index("42")
        fallbacks = one.mean + np.array([one.item_bias[7], one.user_bias[user], 0])
        assert new["prediction"] == pytest.approx([known["prediction"], *fallbacks])


def test_recommendations_are_the_best_unrated_items(monkeypatch):
    monkeypatch.setattr(recommend, "BLOCK_SCORES", 2000)
    monkeypatch.setattr(recommend, "EXCLUDED_PAIRS", 2000)
    data = data_gen.Ratings(rows=8000, users=30, items=700).in_memory()
    model = train(data)
    scores = model.user_factors @ model.item_factors.T + model.item_bias
    scores[data["user"], np.searchsorted(model.items.known, data["item"])] = -np.inf
    best = model.recommend(n=5, exclude=data).to_pydict()
    assert best["item"] == model.items.known[np.argsort(-scores, axis=1)[:, :5]].ravel().tolist()
    assert (best["user"], best["rank"]) == (np.repeat(range(30), 5).tolist(), [1, 2, 3, 4, 5] * 30)
    assert max(map(len, model.recommend_batches(n=5))) <= 15
    assert len(model.recommend([3], n=10**6, exclude=data)) == np.isfinite(scores[3]).sum()
    stranger = model.recommend("new", n=1).to_pylist()[0]
    assert (stranger["item"], stranger["fallback"]) == (model.items.known[model.item_bias.argmax()], True)


def test_users_to_recommend_for_may_be_of_mixed_types_or_none_at_all(model):
    best = model.recommend([42, "new", 42.0, "42", None], n=1).to_pydict()
    assert best["user"] == ["42", "new", "42", "42", None]
    assert best["fallback"] == [False, True, False, False, True]
    assert best["item"][0] == model.recommend({42}, n=1)["item"][0].as_py()
    assert len(model.recommend(pd.Series([42, "new"]), n=1)) == 2
    assert len(model.recommend([])) == 0


def test_the_same_seed_and_workers_give_the_same_model(model):
    assert np.array_equal(train(generated()).weights, model.weights)


@pytest.mark.parametrize("ratings", [[4], [3, 3, 3], [1, 5, 3]])
def test_a_handful_of_ratings_give_a_finite_model(ratings):
    data = {"user": np.arange(len(ratings)), "item": np.zeros(len(ratings), int), "rating": ratings}
    assert train(data).evaluate(data)["rmse"] <= np.std(ratings) + 1e-6


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"rating": [1.0, np.nan]}, {}, "column 'rating', row 2: the value is missing"),
        ({"rating": [np.inf, 1.0]}, {}, "column 'rating', row 1: the value is infinite"),
        ({"user": ["a", None]}, {}, "column 'user', row 2: the value is missing"),
        ({"rating": ["good", "bad"]}, {}, "must be numbers"),
        ({"item": np.ones((2, 2))}, {}, "one id in each row"),
        ({}, {"user": "usr"}, "did you mean 'user'"),
        ({}, {"item": "user"}, "three different columns"),
        ({}, {"rank": 0}, "rank must be"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(glade.InputError, match=message):
        train({"user": [1, 2], "item": [1, 2], "rating": [1, 2]} | change, **options)


def test_movielens_with_every_fifth_rating_held_out(public_data):
    frame = pd.read_csv(public_data / "ratings/ml-latest-small.ratings.csv.gz")
    user, item, rating, _ = frame.columns
    held_out = np.arange(len(frame)) % 5 == 4
    model = glade.run(
        glas.Factorization(user=user, item=item, rating=rating), frame[~held_out], workers=2
    ).value
    errors = model.predict(frame[held_out])["prediction"].to_numpy() - frame[rating][held_out]
    assert np.sqrt(np.mean(errors**2)) <= 0.850


@pytest.mark.parametrize(("parallel", "workers"), [("merge", 2), ("merge", 6), ("lock", 2), ("no_lock", 2)])
def test_ratings_too_many_for_memory_are_scanned_to_the_same_error(model, monkeypatch, parallel, workers):
    monkeypatch.setattr(grid, "MOST_RATINGS", 0)
    result = glade.run(glas.Factorization(rank=4, parallel=parallel), generated(), workers=workers)
    assert rmse(result.value) < 1.02 * rmse(model)
    assert result.value.objective == pytest.approx(documented_objective(result.value, generated()), rel=1e-5)
    counting, holding_out, scoring = 1, 1, 1
    passes = counting + holding_out + result.history[-1]["iteration"] + scoring
    assert result.rows_read == passes * result.rows


def test_ratings_that_fit_in_memory_are_read_twice():
    assert glade.run(glas.Factorization(rank=4), generated()).rows_read == 2 * 8000


def test_factors_are_found_where_each_user_has_few_ratings(monkeypatch):
    monkeypatch.setattr(grid, "_LEAST_CELL", 1)
    monkeypatch.setattr(rounds, "_CHEAP_UPDATES", 0)  # as if the table were large
    training, test = (
        data_gen.Ratings(rows=50_000, users=2000, items=800, rank=3, draw=draw).in_memory() for draw in (0, 1)
    )
    assert train(training, rank=8).evaluate(test)["rmse"] < 0.72  # biases alone give 0.84


def test_ratings_with_a_heavy_tail_give_a_finite_model():
    data = generated()
    data["rating"] = np.exp(3 * data["rating"] + np.random.default_rng(0).normal(0, 2, 8000))
    assert train(data).evaluate(data)["rmse"] < data["rating"].std()


def test_an_interrupted_search_resumes(tmp_path):
    table = glade.import_table(generated(), tmp_path / "table")
    trainer, options = glas.Factorization(rank=4), {"workers": 1, "checkpoint": tmp_path / "checkpoint"}
    whole = glade.run(trainer, table, workers=1)
    for partial in glade.stream(trainer, table, **options):
        assert np.isfinite(partial.value.objective)
        if len(partial.history) == 1:
            break
    resumed = glade.run(trainer, table, resume=True, **options)
    assert len(resumed.history) < len(whole.history)
    assert resumed.value.objective == pytest.approx(whole.value.objective, rel=0.02)


def test_ids_named_rank_are_not_mistaken_for_the_ranks_of_recommendations():
    data = {"user": [1, 2], "rank": [7, 8], "rating": [1.0, 5.0]}
    with pytest.raises(glade.InputError, match="rename"):
        glade.run(glas.Factorization(item="rank"), data).value.recommend()
