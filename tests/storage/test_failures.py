import json
import os
import pickle
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import glade

OLD = {"x": [1, 2, 3]}


@pytest.fixture
def stored(tmp_path):
    return glade.import_table(OLD, tmp_path / "table").path


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_replacing_leaves_open_tables_readable_and_other_files_alone(stored, contents):
    old, count = glade.open_table(stored), len(files_in(stored))
    (stored / "notes.txt").write_text("mine")
    new = glade.import_table({"x": [4]}, stored)
    assert (contents(old), contents(new)) == (OLD, {"x": [4]})
    assert len(files_in(stored)) == count + 1
    assert (stored / "notes.txt").read_text() == "mine"
    with pytest.raises(glade.GladeError, match="replaced while it was in use"):
        pickle.loads(pickle.dumps(old))


def test_what_is_not_a_table_is_never_replaced(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    for target in (tmp_path, tmp_path / "manifest.json"):
        with pytest.raises(glade.InputError, match="is not a table"):
            glade.import_table(OLD, target)
    assert files_in(tmp_path) == ["manifest.json"]


def test_a_killed_import_loses_nothing_and_is_cleared_up(stored, contents):
    script = """
import os, sys, glade
def batches():
    yield {"x": [7] * 1000}
    os.kill(os.getpid(), 9)
glade.write_table(batches(), sys.argv[1])
"""
    count = len(files_in(stored))
    assert subprocess.run([sys.executable, "-c", script, stored]).returncode == -signal.SIGKILL
    assert contents(glade.open_table(stored)) == OLD
    assert len(files_in(stored)) == count + 1
    glade.import_table(OLD, stored)
    assert len(files_in(stored)) == count


@pytest.mark.parametrize("step", ["rename", "replace", "unlink"])
def test_a_stop_at_any_step_of_the_swap_leaves_a_whole_table(step, stored, contents, monkeypatch):
    real = getattr(Path, step)

    def stop_after(path, *arguments):
        real(path, *arguments)
        if stored in (path.parent, *(argument.parent for argument in arguments)):
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, step, stop_after)
    with pytest.raises(KeyboardInterrupt):
        glade.import_table({"x": [4]}, stored)
    glade.verify_table(stored)
    assert contents(glade.open_table(stored)) == (OLD if step == "rename" else {"x": [4]})


def test_running_out_of_space_loses_nothing(stored, contents):
    before, limits = files_in(stored), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))
    try:
        with pytest.raises(glade.GladeError, match="the disk is full"):
            glade.import_table({"x": np.arange(1_000_000)}, stored)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files_in(stored) == before
    assert contents(glade.open_table(stored)) == OLD


def test_a_table_too_large_for_the_disk_is_refused_at_its_first_batch(tmp_path):
    batches = iter([OLD, OLD])
    with pytest.raises(glade.GladeError, match=r"needs about [\d,]+ MB .* only [\d,]+ MB is free"):
        glade.write_table(batches, tmp_path / "table", expected_rows=10**16)
    assert list(batches) == [OLD]


def test_concurrent_imports_leave_one_whole_table(tmp_path, contents):
    def import_own(number):
        return glade.import_table({"x": [number] * 9, "y": [number] * 9}, tmp_path / "table")

    with ThreadPoolExecutor(4) as pool:
        for table in pool.map(import_own, range(12)):
            assert contents(table)["x"] == contents(table)["y"]
    glade.verify_table(tmp_path / "table")
    assert files_in(tmp_path) == ["table"]


def test_damage_is_reported(stored):
    file = next(stored.glob("0.values.*"))
    file.write_bytes(bytes(24))
    with pytest.raises(glade.InputError, match=r"checksum does not match .*column 'x'"):
        glade.verify_table(stored)
    os.truncate(file, 8)
    with pytest.raises(glade.InputError, match=f"{file.name} is truncated"):
        glade.open_table(stored)
    file.unlink()
    with pytest.raises(glade.InputError, match=f"{file.name} is missing"):
        glade.open_table(stored)


@pytest.mark.parametrize(("change", "message"), [({"rows": 4}, "was altered"), ({"version": 2}, "version 2")])
def test_a_changed_manifest_is_reported(change, message, stored):
    manifest = stored / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(glade.InputError, match=message):
        glade.as_table(stored)


def test_a_wide_table_opens_under_a_low_limit_on_open_files(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        assert (
            glade.import_table({f"x{n}": np.array([n]) for n in range(150)}, tmp_path)["x149"].values == 149
        )
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
