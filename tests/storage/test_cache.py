import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import glade


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GLADE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def source(tmp_path, cache):
    np.save(tmp_path / "rows.npy", np.arange(1000))
    return tmp_path / "rows.npy"


def cached_sources():
    gc.collect()
    return [os.path.basename(entry.source) for entry in glade.list_cache()]  # noqa: PTH119


def test_a_source_is_converted_once_until_it_or_the_options_change(source):
    identity, status = glade.as_table(source).identity, source.stat()
    assert glade.as_table(str(source)).identity == identity
    assert glade.as_table(source, seed=1).identity != identity
    np.save(source, np.arange(1000) + 1)
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert glade.as_table(source)["value"].stats.maximum == 1000
    assert cached_sources() == ["rows.npy"] * 2


@pytest.mark.parametrize("lost", ["manifest.json", "0.values.*"])
def test_a_damaged_conversion_is_made_again(lost, source):
    first = glade.as_table(source)
    next(first.path.glob(lost)).unlink()
    second = glade.as_table(source)
    assert second.identity != first.identity
    assert second["value"].values.sum() == 499_500


def test_concurrent_runs_share_one_conversion(source):
    with ThreadPoolExecutor(4) as pool:
        assert len({table.identity for table in pool.map(glade.as_table, [source] * 8)}) == 1


def test_the_cache_is_private(source, cache):
    (cache / "tables").mkdir(mode=0o755, parents=True)
    glade.as_table(source)
    assert (cache / "tables").stat().st_mode & 0o077 == 0


def test_the_least_recently_used_tables_go_first(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("GLADE_CACHE_LIMIT_GB", "5e-5")
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", np.arange(1000))
    for age, name in enumerate("abac"):
        os.utime(glade.as_table(tmp_path / f"{name}.npy").path.parent, (age, age))
    assert cached_sources() == ["a.npy", "c.npy"]


def test_clearing_spares_tables_in_use_and_folders_that_are_not_ours(source, cache):
    table = glade.as_table(source)
    (cache / "checkpoints").mkdir()
    (cache / "checkpoints" / "mine").touch()
    assert glade.clear_cache() == []
    del table
    assert cached_sources() == ["rows.npy"]
    assert len(glade.clear_cache()) == 1
    assert cached_sources() == []
    assert (cache / "checkpoints" / "mine").exists()
