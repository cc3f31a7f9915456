import os
import shutil
import time

import numpy as np
import pyarrow as pa
import pytest

import data_gen
import glade
import glas
from bench.cluster import LoopbackCluster

pytest.importorskip("distributed")


class Machines(LoopbackCluster):
    def split(self, data, name):
        """A third of the rows on one machine and the rest on the other; and all of them in one table."""
        table = glade.as_table(data)
        for machine, cut in zip("ab", ([0, table.rows // 3], [table.rows // 3, table.rows]), strict=True):
            half = {column: table[column].take(np.array([cut])) for column in table.columns}
            if isinstance(data, pa.Table):  # so that each has its own words
                half = data[slice(*cut)]
            glade.import_table(half, self.root / machine / f"{name}-{machine}.glade")
        return f"{name}-*.glade", glade.import_table(data, self.root / f"{name}.glade")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Machines(tmp_path_factory.mktemp("cluster"), threads=2) as machines:
        yield machines


@pytest.fixture
def machines(started):
    started.ensure_workers()
    return started


@pytest.fixture
def cluster(machines):
    with glade.Engine(cluster=machines.client) as engine:
        yield engine


def test_a_shared_table_by_address(machines, stored_orders, revenue):
    result = glade.run(revenue, stored_orders, cluster=machines.client.scheduler.address)
    assert result.value == pytest.approx(glade.run(revenue, stored_orders).value, rel=1e-12)
    assert result.exact and result.rows_read == stored_orders.rows


@pytest.mark.parametrize("keys", [["city"], ["customer", "city"], ["quantity", "day"]])
def test_groups_over_partitions_with_different_words(machines, cluster, orders, keys):
    partitions, whole = machines.split(orders.sort_by("city"), "orders")
    gla = glade.Where("city != 'Oslo'", glade.GroupBy(keys, glas.Count("price")))
    assert cluster.run(gla, partitions).value.equals(glade.run(gla, whole).value)


def test_estimates_are_stratified(machines, cluster):
    values = np.sort(np.random.default_rng(0).gamma(2, size=300_000))
    partitions, _ = machines.split({"x": values}, "sorted")
    results = [cluster.run(glas.Mean("x"), partitions, error=0.02, seed=seed) for seed in range(8)]
    assert sum(result.low <= values.mean() <= result.high for result in results) >= 7
    assert max(result.rows_read for result in results) < 60_000


MODELS = {
    "logistic": (data_gen.Classify(rows=30_000, width=8, correlated=True), lambda: glas.Logistic(), 1e-6),
    "svm": (data_gen.Classify(rows=30_000, width=8, correlated=True), lambda: glas.SVM(), 2e-4),
    "shared-model sgd": (
        data_gen.Classify(rows=30_000, width=8, correlated=True),
        lambda: glas.Logistic(method="sgd", parallel="no_lock", max_iterations=4),
        0.01,
    ),
    "factorization": (
        data_gen.Ratings(rows=6000, users=60, items=40),
        lambda: glas.Factorization(rank=2, l2=1.0, method="bgd", max_iterations=5, approximate=False),
        1e-4,
    ),
    "factorization by rounds": (
        data_gen.Ratings(rows=6000, users=60, items=40),
        lambda: glas.Factorization(rank=2, l2=1.0),
        0.01,
    ),
    "crf": (
        data_gen.Sequences(rows=150),
        lambda: glas.CRF(method="bgd", max_iterations=5, approximate=False),
        1e-4,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_over_partitions_agree_with_the_local_engine(machines, cluster, name):
    dataset, trainer, tolerance = MODELS[name]
    partitions, whole = machines.split(dataset.in_memory(), name)
    local = glade.run(trainer(), whole).value
    assert cluster.run(trainer(), partitions).value.objective == pytest.approx(local.objective, rel=tolerance)


def test_partitions_must_agree_and_be_present(machines, cluster):
    glade.import_table({"x": np.arange(9)}, machines.root / "a" / "odd-a.glade")
    glade.import_table({"x": np.array(["text"])}, machines.root / "b" / "odd-b.glade")
    with pytest.raises(glade.InputError, match=r"'x' holds int values in .*odd-a.glade, but text"):
        cluster.run(glas.Count(), "odd-*.glade")
    with pytest.raises(glade.InputError, match=r"odd-c.glade"):
        cluster.run(glas.Count(), ["odd-a.glade", "odd-c.glade"])


class FatalOnA(glade.GLA):
    """Counts rows, but ends the worker called a."""

    def init(self):
        return {"rows": glade.Additive()}

    def accumulate(self, state, chunk):
        if os.path.basename(os.getcwd()) == "a":  # noqa: PTH109, PTH119
            time.sleep(0.1)
            os._exit(1)
        state.rows += len(chunk)


def test_a_lost_worker_s_rows_are_read_from_a_replica(machines, cluster):
    partitions, _ = machines.split({"x": np.arange(3000)}, "copied")
    shutil.copytree(machines.root / "a" / "copied-a.glade", machines.root / "b" / "copied-a.glade")
    assert cluster.run(FatalOnA(), partitions).value == {"rows": 3000}
    assert machines.workers["a"].wait(10) == 1


def test_a_lost_partition_is_named(machines, cluster):
    partitions, _ = machines.split({"x": np.arange(3000)}, "lone")
    with pytest.raises(glade.GladeError, match=r"lone-a.glade"):
        cluster.run(FatalOnA(), partitions)
    machines.workers["a"].wait(10)
