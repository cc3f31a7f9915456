from pathlib import Path

import pytest

import glade
from glade.cli.config import read_config

MEAN = '[gla]\nname = "mean"\ncolumn = "price"\n'
LOGISTIC = '[gla]\nname = "logistic"\nlabel = "returned"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MEAN + "[otput]\n", "did you mean 'output'"),
        ('fromat = "csv"\n' + MEAN, "did you mean 'format'"),
        (MEAN + "[run]\nwrokers = 1", "did you mean 'workers'"),
        (MEAN + '[run]\nworkers = "two"', "workers must be integer"),
        (MEAN + "[run]\nworkers = true", "workers must be integer"),
        (MEAN + "[run]\nerror = 5", "must be a share"),
        (MEAN + '[output]\ntabel = "x.csv"', "did you mean 'table'"),
        (MEAN + '[output]\ntable = "x.xlsx"', "must end in .csv or .parquet"),
        (MEAN + '[output]\ntable = "sales.csv"', "also an input"),
        (MEAN + '[output]\ntable = "sales.csv/x.csv"', "not a writable folder"),
        (MEAN + 'by = "shp"', "did you mean 'shop'"),
        (MEAN + 'where = "prise > 1"', "did you mean 'price'"),
        (MEAN.replace("price", "prise"), "did you mean 'price'"),
        (MEAN.replace("mean", "maen"), "did you mean 'mean'"),
        (MEAN.replace("column", "colunm"), "did you mean 'column'"),
        ('[gla]\nname = "mean"', "'column' is required"),
        ('[gla]\nname = "absent.py:Total"', "no such file"),
        ('[gla]\nname = "absent.module:Total"', "cannot import"),
        ('[gla]\nname = "glas:Maen"', "did you mean 'Mean'"),
        ('[gla]\nname = "pathlib:Path"', "not a subclass of glade.GLA"),
        (LOGISTIC + 'method = "bdg"', "did you mean 'bgd'"),
        (LOGISTIC + "l2 = -1", "l2"),
        ("", "which GLA"),
        ("[gla\n", "line 3"),
    ],
)
def test_a_mistake_gets_one_plain_message(run, sales, text, message):
    before = Path("sales.csv").read_bytes()
    outcome = run(text, "--quiet")
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert outcome.err.count("\n") == 1
    assert Path("sales.csv").read_bytes() == before


def test_missing_files_are_mistakes(cli, run):
    assert cli("run", "absent.toml").code == 2
    outcome = run(MEAN, data="absent.csv")
    assert outcome.code == 2 and "absent.csv" in outcome.err


@pytest.mark.parametrize("text", [MEAN.replace("price", "prise"), LOGISTIC + 'features = ["prise"]'])
def test_a_misspelt_column_does_not_wait_for_the_conversion(run, sales, text, monkeypatch):
    monkeypatch.setattr("glade.storage.importing._QUICK_BYTES", 0)
    monkeypatch.setattr("glade.storage.writer.write_manifest", lambda *_: pytest.fail("it was converted"))
    outcome = run(text)
    assert outcome.code == 2 and "did you mean 'price'" in outcome.err


def test_overrides_are_typed_and_reach_numbered_tables(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text('[data]\npath = "a.csv"\n' + 2 * LOGISTIC.replace("[gla]", "[[gla]]"))
    overrides = ["gla.l2=0.5", "gla.2.l2=3", "gla.1.method=bgd", "run.seed=4", "data.types.zip=text"]
    config = read_config(path, overrides)
    assert [(gla.l2, gla.method) for gla in config.glas.values()] == [(0.5, "bgd"), (3.0, "auto")]
    assert (config.run_options, config.data_options) == ({"seed": 4}, {"types": {"zip": "text"}})
    for wrong in ("l2=1", "gla.l2", "gla.3.l2=1", "data.path.x=1"):
        with pytest.raises(glade.InputError, match="--set"):
            read_config(path, [wrong])


def test_paths_are_relative_to_the_config_whatever_its_folder_is_called(cli, sales):
    folder = Path("jobs [old]")
    folder.mkdir()
    sales[:100].to_csv(folder / "day1.csv", index=False)
    sales[100:].to_csv(folder / "day2.csv", index=False)
    (folder / "job.toml").write_text(f'[data]\npath = "day*.csv"\n{MEAN}[output]\ntable = "out/mean.csv"')
    assert cli("run", folder / "job.toml", "--json").json["value"] == pytest.approx(sales.price.mean())
    assert (folder / "out" / "mean.csv").exists()
