import ctypes
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import psutil
import pytest

import glade


class Moments(glade.GLA):
    """It has numbers in shared memory, and objects that travel by pipe."""

    pause = 0

    def init(self):
        return {"sums": glade.Additive(2), "workers": set()}

    def accumulate(self, state, chunk):
        state.sums[0] += chunk.x.sum()
        time.sleep(self.pause)
        state.sums[1] += (chunk.x**2).sum()
        state.workers.add(os.getpid())

    def merge(self, state, other):
        super().merge(state, other)
        state.workers |= other.workers


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    values = np.random.default_rng(0).random(20_000)
    return glade.import_table({"x": values}, tmp_path_factory.mktemp("failures") / "x.glade")


def test_workers_killed_at_random_moments_change_nothing(table, caplog):
    gla = Moments()
    gla.pause = 0.0002
    with glade.Engine(workers=2, chunk_rows=400) as engine:
        *_, undisturbed = engine.stream(gla, table)
        workers = undisturbed.value["workers"]
        assert len(workers) == 2 and os.getpid() not in workers
        for seed in range(50):
            rng = np.random.default_rng(seed)
            victim = psutil.Process(int(rng.choice(sorted(workers))))
            killer = threading.Timer(rng.uniform(0, 0.05), victim.kill)
            killer.start()
            *_, result = engine.stream(gla, table)
            killer.join()
            assert np.array_equal(result.value["sums"], undisturbed.value["sums"])
            workers = engine.run(Moments(), table).value["workers"]
    assert caplog.text.count("is replaced") == 50


def test_a_kernel_that_keeps_crashing_is_named_with_its_rows(table):
    class Crasher(Moments):
        def accumulate(self, state, chunk):
            if 12_345 in chunk.positions:
                ctypes.string_at(0)

    with glade.Engine(workers=2, chunk_rows=1000) as engine:
        with pytest.raises(glade.GladeError, match=r"Crasher .*SIGSEGV .* rows 12,000 to 12,999"):
            engine.run(Crasher(), table)
        assert engine.run(Moments(), table).value["sums"][0] == pytest.approx(table["x"].values.sum())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_parent(table, tmp_path, how):
    script = f"""
        import time, glade
        class Endless(glade.GLA):
            def init(self):
                return {{}}
            def accumulate(self, state, chunk):
                print("working", flush=True)
                time.sleep(600)
            def iterate(self, run):
                run.report("best so far")
                yield self
        try:
            glade.run(Endless(), {str(table.path)!r}, workers=2)
        except glade.Interrupted as interruption:
            print(interruption.result.value)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as parent:
        assert "working" in parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(how)
        output, errors = parent.communicate(timeout=30)  # the pipes stay open while any child lives
    assert len(children) >= 2 and not errors
    assert ("best so far" in output) == (how == signal.SIGINT)


class Median(glade.GLA):
    """By bisection, which takes many passes."""

    def __init__(self, steps):
        self.steps = steps

    def init(self):
        return {"below": glade.Additive()}

    def accumulate(self, state, chunk):
        state.below += (chunk.x < self.guess).sum()

    def iterate(self, run):
        done, low, high = run.restored or (0, 0.0, 1.0)
        for step in range(done, self.steps):
            self.guess = (low + high) / 2
            sample = yield self
            low, high = (self.guess, high) if sample.state.below < sample.rows / 2 else (low, self.guess)
            run.checkpoint((step + 1, low, high))
            run.report(low)
        return low


def test_a_run_resumes_from_its_checkpoint(engine, table, tmp_path):
    checkpoint, whole = tmp_path / "checkpoint", engine.run(Median(20), table)
    assert whole.value == pytest.approx(np.median(table["x"].values), abs=1e-3) and len(whole.history) == 20
    next(engine.stream(Median(20), table, checkpoint=checkpoint))
    with pytest.raises(glade.InputError, match="config has changed"):
        engine.run(Median(21), table, checkpoint=checkpoint, resume=True)
    with pytest.raises(glade.InputError, match="table has changed"):
        engine.run(Median(20), {"x": np.ones(5)}, checkpoint=checkpoint, resume=True)
    resumed = engine.run(Median(20), table, checkpoint=checkpoint, resume=True)
    assert resumed.value == whole.value and resumed.rows_read == 19 * table.rows
    assert not checkpoint.exists()


def test_iterative_glas_share_their_passes(engine, table):
    result = engine.run(glade.Together([Median(5), Median(9)]), table)
    assert result.value == (engine.run(Median(5), table).value, engine.run(Median(9), table).value)
    assert result.rows_read == 9 * table.rows


def test_a_state_beyond_memory_is_refused_with_the_figures(table):
    class Huge(Moments):
        def init(self):
            return {"sums": glade.Additive(10**12)}

    with pytest.raises(glade.InputError, match=r"Huge needs 24,000.0 GB on 2 workers, and .* GB"):
        glade.run(Huge(), table, workers=2)
