"""What only a real process shows: signals, terminals and imports."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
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
