import io
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import glade

TRAIN = '[gla]\nname = "logistic"\nlabel = "returned"\n{}\n[output]\nmodel = "m.npz"\n{}'


def test_import_then_info(cli, sales):
    assert cli("import", "sales.csv", "t.glade", "--types", '{quantity = "text"}', "--no-shuffle").code == 0
    info = cli("info", "t.glade", "--json", "--verify").json
    columns = {column["name"]: column for column in info["columns"]}
    assert (info["rows"], info["shuffled"]) == (600, False)
    assert columns["price"]["mean"] == pytest.approx(sales.price.mean())
    assert (columns["quantity"]["type"], columns["quantity"]["distinct"]) == ("text", 5)
    assert "600 rows" in cli("info", "t.glade").out


def test_verify_finds_an_altered_table(cli, sales):
    cli("import", "sales.csv", "t.glade")
    largest = max(Path("t.glade").iterdir(), key=lambda file: file.stat().st_size)
    largest.chmod(0o644)
    largest.write_bytes(largest.read_bytes()[::-1])
    outcome = cli("info", "t.glade", "--verify")
    assert outcome.code == 2 and "checksum" in outcome.err


def test_train_predict_evaluate(cli, run, sales):
    value = run(TRAIN.format("", 'report = "r.html"'), "--json").json["value"]
    assert value["converged"]
    assert all(part in Path("r.html").read_text() for part in ("Loss against time", "pruned", "price"))
    assert "price" in cli("info", "m.npz").out

    cli("import", "sales.csv", "shuffled.glade")
    assert cli("predict", "m.npz", "shuffled.glade", "-o", "p.parquet").code == 0
    predicted = pd.read_parquet("p.parquet")
    printed = pd.read_csv(io.StringIO(cli("predict", "m.npz", "sales.csv").out))
    np.testing.assert_allclose(printed.probability, predicted.probability, rtol=1e-5)

    metrics = cli("evaluate", "m.npz", "sales.csv", "--json").json
    assert metrics["accuracy"] == pytest.approx(accuracy_score(sales.returned, predicted.prediction))
    assert metrics["log_loss"] == pytest.approx(log_loss(sales.returned, predicted.probability), rel=1e-4)
    assert metrics["auc"] == pytest.approx(roc_auc_score(sales.returned, predicted.probability), abs=1e-3)
    assert metrics["auc"] > 0.85
    assert cli("predict", "m.npz", "sales.csv", "-o", "sales.csv").code == 2


def test_an_unconverged_fit_says_so_and_saves_its_model(run, sales):
    outcome = run(TRAIN.format('method = "bgd"\nmax_iterations = 1', ""), "--json")
    assert outcome.json["value"]["converged"] is False
    assert "not converged" in outcome.err
    assert not glade.load_model("m.npz").converged


def test_the_report_draws_validation_curves(run, sales):
    assert run(TRAIN.format("l2 = [0.1, 10, 1000]\nfolds = 3", 'report = "r.html"')).code == 0
    assert "Validation curves" in Path("r.html").read_text()


@pytest.mark.parametrize("name", [*sorted(entry_points(group="glade.glas").names), "data", "run", "output"])
def test_list_explains_every_option(cli, name):
    lines = cli("list", name).out.splitlines()
    options = [number for number, line in enumerate(lines) if "  (" in line and line[0] != " "]
    assert options
    assert all(lines[number + 1].startswith("    ") for number in options)


def test_list_names_the_installed_glas(cli):
    listing = cli("list").out
    assert "logistic" in listing and "cannot be loaded" not in listing


def test_clearing_the_cache_spares_other_files(cli, sales, monkeypatch, tmp_path):
    monkeypatch.setenv("GLADE_CACHE", str(tmp_path))
    cli("info", "sales.csv")
    assert "sales.csv" in cli("cache").out
    assert cli("cache", "--clear").code == 0
    assert "sales.csv" not in cli("cache").out
    assert Path("sales.csv").exists()


def test_recommendations_and_factors_from_a_ratings_file(cli, run, sales):
    ratings = pd.DataFrame({"user": sales.shop, "item": sales.index % 211, "rating": sales.quantity})
    ratings.to_csv("ratings.csv", index=False)
    config = '[gla]\nname = "factorization"\nrank = 2\n[output]\nmodel = "m.npz"\ntable = "factors.csv"'
    assert run(config, data="ratings.csv").code == 0
    factors = pd.read_csv("factors.csv", dtype={"id": str}).set_index(["column", "id"])
    items, west = factors.loc["item"], factors.loc["user", "west"]
    scores = items.bias + items.factor_0 * west.factor_0 + items.factor_1 * west.factor_1
    unrated = scores.drop(ratings.item[ratings.user == "west"].astype(str))
    printed = cli("recommend", "m.npz", "--user", "west", "-n", 3, "--exclude", "ratings.csv").out
    assert pd.read_csv(io.StringIO(printed), dtype=str).item.tolist() == unrated.nlargest(3).index.tolist()
    assert cli("recommend", "m.npz", "-o", "all.parquet").code == 0
    assert len(pd.read_parquet("all.parquet")) == 3 * 10
    assert cli("recommend", "m.npz", "--exclude", "ratings.csv", "-o", "ratings.csv").code == 2
