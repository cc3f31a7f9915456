import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import data_gen
from bench import Bench, Contender, Timed
from bench.__main__ import main
from bench.evaluator import LinearProblem


@pytest.fixture(autouse=True)
def no_collections(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: None)  # each takes long in a process that has run many tests


@pytest.fixture
def bench(tmp_path):
    return Bench(quick=False, folder=tmp_path, emit=lambda finding: None)


def test_contenders_alternate_and_the_first_call_is_kept_apart(bench):
    calls, times = [], iter([9, 4, 1, 2, 3, 2, 1, 4])

    def contender(name):
        return lambda: calls.append(name) or Timed(next(times))

    finding = bench.compare("job", {"glade": contender("ours"), "peer": contender("theirs")}, target=3)
    assert calls == ["ours", "theirs"] * 4
    assert finding["medians"] == {"glade": 1, "peer": 2}
    assert (finding["entries"][0]["first_seconds"], finding["speedup"], finding["met"]) == (9, 2, False)


def test_only_installed_working_and_accurate_peers_count(bench):
    contenders = {
        "glade": lambda: Timed(1, 0.0),
        "absent": Contender(lambda: Timed(0.1, 0.0), needs="no-such-distribution"),
        "broken": lambda: 1 / 0,
        "sloppy": lambda: Timed(0.1, 0.5),
        "patient": Contender(lambda effort: Timed(effort, 10.0**-effort), efforts=[1, 2, 3, 4]),
    }
    finding = bench.compare("job", contenders, score=float, accept=lambda error: error < 0.002)
    assert [entry["status"] for entry in finding["entries"]] == [
        "ok",
        "missing",
        "failed",
        "inaccurate",
        "ok",
    ]
    assert (finding["rival"], finding["speedup"]) == ("patient", 3)


def test_a_long_ladder_is_timed_at_its_least_accepted_effort(tmp_path):
    def ladder(seconds_each, needed):
        return Contender(lambda effort: Timed(effort * seconds_each, effort >= needed), efforts=range(1, 200))

    contenders = {"glade": lambda: Timed(1, True), "first": ladder(0.1, 37), "best": ladder(0.01, 150)}
    contenders["slow"] = ladder(1, 20)
    finding = Bench(True, tmp_path, lambda finding: None).compare("job", contenders, score=float, accept=bool)
    assert [entry["detail"] for entry in finding["entries"][1:3]] == ["effort 37", "effort 150"]
    assert finding["rival"] == "best" and "already slower" in finding["entries"][3]["detail"]


def test_a_peer_that_is_given_up_bounds_the_ratio(bench):
    contenders = {
        "glade": lambda: Timed(2, True),
        "slow": lambda: Timed(100, True),
        "unfinished": Contender(lambda effort: Timed(effort, False), efforts=[4, 12, 500]),
    }
    finding = bench.compare("job", contenders, score=float, accept=bool, patience=10)
    assert (finding["rival"], finding["speedup"], finding["is_lower_bound"]) == ("unfinished", 6, True)


def test_the_evaluator_agrees_with_scikit_learn():
    data = data_gen.Classify(rows=2000, width=5, correlated=True).in_memory()
    x, y = data["features"].astype(np.float64), data["label"]
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, y)
    expected = log_loss(y, model.predict_proba(x), normalize=False) + np.square(model.coef_).sum() / 2
    problem = LinearProblem(x, y)
    assert problem.objective(model.coef_, model.intercept_) == pytest.approx(expected, rel=1e-12)
    assert problem.optimum() == pytest.approx(expected, rel=1e-10)


def test_the_tiny_case_runs_and_is_reported(tmp_path):
    main(["tiny", "--quick", "--out", str(tmp_path)])
    results = json.loads((tmp_path / "results.json").read_text())
    (finding,) = results["cases"][0]["findings"]
    assert all(entry["status"] == "ok" and -1e-9 < entry["score"] <= 1e-4 for entry in finding["entries"])
    assert finding["entries"][1]["version"] and results["machine"]["cores"]
    assert "scikit-learn lbfgs" in (tmp_path / "report.html").read_text()


def test_every_module_of_cases_loads(capsys):
    main(["--list"])
    listing = capsys.readouterr()
    assert "tiny" in listing.out and not listing.err
