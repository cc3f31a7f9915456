"""Every Python block in the manual, and every example, runs as written."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_python(*arguments, folder):
    finished = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def by_name(path):
    return path.name


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=by_name)
def test_python_blocks_run_in_page_order(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    run_python("page.py", folder=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_toml_blocks_parse_and_links_lead_somewhere(page):
    for block in blocks(page, "toml"):
        assert tomllib.loads(block)
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=by_name)
def test_an_example_runs(example, tmp_path):
    run_python(example, folder=tmp_path)


def test_the_demo_trains(tmp_path):
    shutil.copy(ROOT / "examples" / "demo.toml", tmp_path)
    run_python(
        "-m", "data_gen", "classify50M", "demo.glade", "--rows", "2000", "--correlated", folder=tmp_path
    )
    run_python("-m", "glade", "run", "demo.toml", folder=tmp_path)
    assert (tmp_path / "demo.npz").exists()
