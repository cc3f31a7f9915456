"""Interrupted runs and killed workers."""

import os
import signal
from dataclasses import dataclass

import numpy as np
import pytest

import glade
import glas
from glas.descent.trainer import Trainer
from glas.models.objective import Objective, Penalty


@pytest.mark.parametrize("options", [{}, {"candidates": 1}])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_a_resumed_run_equals_an_uninterrupted_one(engine, make_dense, sparse, tmp_path, kind, options):
    data = sparse if kind == "sparse" else make_dense(2000)
    gla, checkpoint = glas.Logistic(method="sgd", max_iterations=6, **options), tmp_path / "checkpoint"
    for partial in engine.stream(gla, data, checkpoint=checkpoint):
        if len(partial.history) >= 4:
            break
    resumed, whole = engine.run(gla, data, checkpoint=checkpoint, resume=True), engine.run(gla, data)
    assert resumed.history[0]["iteration"] >= 1
    assert np.array_equal(resumed.value.coef, whole.value.coef)


class FatalMean(Objective):
    """Finds a mean. The first worker to take a step dies in it, while it holds the lock."""

    size, penalty = 1, Penalty()

    def __init__(self, fuse):
        self.fuse, self.caller = fuse, os.getpid()

    def inputs(self):
        return {"x": "x"}

    def loss_and_gradient(self, chunk, weights, gradient):
        if gradient is not None:
            if os.getpid() != self.caller and self.fuse.exists():
                self.fuse.unlink(missing_ok=True)
                os.kill(os.getpid(), signal.SIGKILL)
            gradient += (weights - chunk["x"]).sum()
        return float(((chunk["x"] - weights) ** 2).sum() / 2)


@dataclass(kw_only=True)
class FatalTrainer(Trainer):
    fuse: object

    def objective(self, table):
        return FatalMean(self.fuse)


@pytest.mark.parametrize("parallel", ["lock", "merge"])
def test_a_killed_worker_leaves_no_lock_held(engine, tmp_path, parallel, caplog, monkeypatch):
    monkeypatch.setattr("glade.execution.placement._LARGE_TABLE_BYTES", 0)  # or it would run on threads
    x = np.random.default_rng(0).normal(5, 1, 4000)
    table, fuse = glade.import_table({"x": x}, tmp_path / "x.glade"), tmp_path / "fuse"
    fuse.touch()
    gla = FatalTrainer(fuse=fuse, method="sgd", parallel=parallel, max_iterations=6)
    fit = engine.run(gla, table).value
    assert "is replaced" in caplog.text
    assert fit.weights[0] == pytest.approx(x.mean(), abs=0.03)
    if parallel == "merge":
        assert np.array_equal(fit.weights, engine.run(gla, table).value.weights)
