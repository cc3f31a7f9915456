"""Installed outside the checkout, GLADE runs the same job. These tests need the package index."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import data_gen
import glade
import glas

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.packaging


def call(*command, folder):
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The programs of a new environment, which holds only what GLADE declares that it needs."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True)
    return folder / "bin"


def built_wheel(folder):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT, folder=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installation_trains_the_same_model(source, scripts, tmp_path):
    call(scripts / "pip", "uninstall", "--yes", "glade", folder=tmp_path)
    call(scripts / "pip", "install", "--no-compile", source(tmp_path), folder=tmp_path)
    where = call(scripts / "python", "-c", "import glas; print(glas.__file__)", folder=tmp_path)
    assert where.startswith(str(scripts.parent))

    call(
        scripts / "python",
        "-m",
        "data_gen",
        "sparse",
        "t",
        "--rows",
        "2000",
        "--width",
        "500",
        folder=tmp_path,
    )
    (tmp_path / "job.toml").write_text(
        '[data]\npath = "t"\n[gla]\nname = "logistic"\n[output]\nmodel = "m.npz"'
    )
    result = json.loads(call(scripts / "glade", "run", "job.toml", "--json", folder=tmp_path))
    expected = glade.run(glas.Logistic(), data_gen.Sparse(rows=2000, width=500).in_memory()).value
    assert result["value"]["objective"] == pytest.approx(expected.objective, rel=1e-5)
    assert call(scripts / "glade", "predict", "m.npz", "t", folder=tmp_path).count("\n") == 2001
