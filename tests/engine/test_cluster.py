import contextlib
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest

import glade
import glas

distributed = pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Machines:
    """A scheduler, and workers that each have a folder of their own for a disk."""

    def __init__(self, root, stack):
        self.root, self.stack, self.workers = root, stack, {}
        self._start(root, "scheduler", "--port", "0")
        self.client = stack.enter_context(
            distributed.Client(scheduler_file=root / "scheduler.json", set_as_default=False, timeout=60)
        )

    def _start(self, folder, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        command += ["--scheduler-file", self.root / "scheduler.json"]
        process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def ensure_workers(self):
        for name in "ab":
            if name not in self.workers or self.workers[name].poll() is not None:
                (self.root / name).mkdir(exist_ok=True)
                options = ["--name", name, "--nthreads", "2", "--no-nanny", "--memory-limit", "0"]
                self.workers[name] = self._start(self.root / name, "worker", *options)
        self.client.wait_for_workers(2, timeout=60)

    def split(self, data, name):
        """A third of the rows on one machine and the rest on the other; and all of them in one table."""
        if isinstance(data, pa.Table):
            halves = data[: len(data) // 3], data[len(data) // 3 :]
        else:
            table = glade.as_table(data)
            cuts = [[0, table.rows // 3]], [[table.rows // 3, table.rows]]
            halves = [{name: table[name].take(np.array(cut)) for name in table.columns} for cut in cuts]
        for machine, half in zip("ab", halves, strict=True):
            glade.import_table(half, self.root / machine / f"{name}-{machine}.glade")
        return f"{name}-*.glade", glade.import_table(data, self.root / f"{name}.glade")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Machines(tmp_path_factory.mktemp("cluster"), stack)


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


def test_partitions_must_agree_and_be_present(machines, cluster):
    glade.import_table({"x": np.arange(9)}, machines.root / "a" / "odd-a.glade")
    glade.import_table({"x": np.array(["text"])}, machines.root / "b" / "odd-b.glade")
    with pytest.raises(glade.InputError, match=r"'x' is int in .*odd-a.glade, but text"):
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
