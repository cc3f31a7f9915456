import numpy as np
import psutil

import glade
import glas
from glade.execution import placement


def children():
    return {child.pid for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())}


def test_a_long_run_moves_to_processes_and_keeps_its_bits(tmp_path, monkeypatch):
    points = np.random.default_rng(0).normal(size=(5000, 4))
    table = glade.import_table({"x": points}, tmp_path / "x.glade")
    gla = glas.KMeans(3, "x", tolerance=0, max_iterations=8)
    monkeypatch.setattr(placement, "_SMALL_TABLE_BYTES", 0)
    monkeypatch.setattr(placement, "_LONG_RUN_SECONDS", np.inf)
    others = children()
    with glade.Engine(workers=2) as engine:
        *_, on_threads = engine.stream(gla, table)
        assert children() <= others
        results = engine.stream(gla, table)
        next(results)
        monkeypatch.setattr(placement, "_LONG_RUN_SECONDS", 0)
        *_, moved = results
        assert len(children() - others) == 2
    assert np.array_equal(moved.value.centers, on_threads.value.centers)
