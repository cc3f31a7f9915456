"""What only a real process shows: signals, terminals and imports."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import glade

GLADE = [sys.executable, "-m", "glade"]

COUNTER = """
import sys
import time

import glade


class Counter(glade.GLA):
    def __init__(self, last: int = 3):
        self.last = last

    def iterate(self, run):
        if run.restored:
            return run.restored + 100
        run.checkpoint(self.last)
        run.report(self.last)
        print("waiting", file=sys.stderr, flush=True)
        time.sleep(60)
        yield
"""

SLOW_SUM = """
import time

import glade


class SlowSum(glade.GLA):
    def init(self):
        return {"total": glade.Additive()}

    def accumulate(self, state, chunk):
        time.sleep(len(chunk) * 1e-5)
        state.total += chunk.x.sum()
"""

DRAWS = """
import os
import time

import numpy as np

import glade

np.random.seed(0)


class Draws(glade.GLA):
    def init(self):
        return {"total": glade.Additive()}

    def accumulate(self, state, chunk):
        os.write(1, f"[{os.getpid()}, {np.random.rand()}, {os.getppid()}]\\n".encode())
        time.sleep(60)
"""

TOTAL = """
import threading

import glade


class Total(glade.GLA):
    def init(self):
        return {"total": glade.Additive()}

    @glade.row_kernel
    def accumulate(state, row):
        state.total += row.x
"""
THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"


@pytest.fixture
def job(tmp_path):
    glade.import_table({"x": np.random.default_rng(0).random(200_000)}, tmp_path / "x.glade")
    (tmp_path / "counter.py").write_text(COUNTER)
    (tmp_path / "slow.py").write_text(SLOW_SUM)
    (tmp_path / "job.toml").write_text(
        '[data]\npath = "x.glade"\n[gla]\nname = "counter.py:Counter"\n[output]\ntable = "best.csv"'
    )
    return tmp_path / "job.toml"


def test_help_imports_nothing_heavy():
    traced = subprocess.run(
        [sys.executable, "-X", "importtime", *GLADE[1:], "--help"], capture_output=True, text=True
    )
    assert "evaluate" in traced.stdout
    assert not any(name in traced.stderr for name in ("numpy", "numba", "rich", "pyarrow"))


def test_ctrl_c_saves_the_best_result_and_resume_goes_on(job, cli):
    with subprocess.Popen(
        [*GLADE, "run", job, "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=30)
    assert process.returncode == 130 and "Traceback" not in err
    assert (json.loads(out)["value"], json.loads(out)["exact"]) == (3, False)
    assert job.with_name("best.csv").read_text() == "value\n3\n"

    changed = cli("run", job, "--resume", "--set", "gla.last=4")
    assert changed.code == 2 and "has changed" in changed.err
    assert cli("run", job, "--resume", "--json").json["value"] == 103


def test_forked_workers_draw_their_own_numbers_and_end_with_a_killed_command(job):
    job.with_name("draws.py").write_text(DRAWS)
    command = [*GLADE, "run", job, "--set", "gla.name=draws.py:Draws", "--set", "run.workers=2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        pids, draws, parents = zip(*(json.loads(process.stdout.readline()) for _ in range(2)), strict=True)
        workers = list(map(psutil.Process, pids))
        process.kill()
    assert parents == (process.pid, process.pid) and draws[0] != draws[1]
    assert process.pid not in pids
    for _ in range(100):
        if not (alive := [one for one in workers if one.is_running() and one.status() != "zombie"]):
            break
        time.sleep(0.05)
    assert not alive


def test_a_kernel_in_a_users_file_compiles_once_for_forked_and_spawned_workers(job):
    command = [*GLADE, "run", job, "--set", "gla.name=total.py:Total"]
    environment = os.environ | {"GLADE_CACHE": str(job.with_name("cache"))}

    def compilations(with_a_thread):
        job.with_name("total.py").write_text(TOTAL + THREAD * with_a_thread)
        finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return finished.stderr.count("compiling")

    assert [compilations(True), compilations(True), compilations(False)] == [1, 0, 0]


def test_a_terminal_gets_a_live_view_and_standard_output_only_the_result(job):
    screen, terminal = pty.openpty()
    command = [*GLADE, "run", job, "--json", "--set", "gla.name=slow.py:SlowSum", "--set", "run.workers=1"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while piece := os.read(screen, 65536):
                shown += piece
        os.close(screen)
        assert json.loads(process.stdout.read())["exact"]
    assert b"within" in shown and b"% read" in shown
