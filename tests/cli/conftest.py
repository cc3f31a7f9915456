import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from glade.cli.main import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        code = 0
        try:
            main(list(map(str, arguments)))
        except SystemExit as ending:
            code = ending.code
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture
def run(cli):
    """Runs a config for sales.csv, given the rest of its text."""

    def call(text, *arguments, data="sales.csv"):
        Path("job.toml").write_text(f'[data]\npath = "{data}"\n{text}')
        return cli("run", "job.toml", *arguments)

    return call


@pytest.fixture
def sales(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "shop": rng.choice(["north", "south", "west"], 600),
            "price": rng.uniform(1, 9, 600).round(2),
            "quantity": rng.integers(1, 6, 600),
        }
    )
    margin = frame.price - 5 + (frame.shop == "west") + rng.logistic(size=600)
    frame["returned"] = np.where(margin > 0, "yes", "no")
    frame.to_csv(tmp_path / "sales.csv", index=False)
    return frame
