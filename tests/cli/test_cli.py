import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.cli import contents
from jsdm.cli import main as cli

SPECIES = ["=1+1", "<b>", "$a^$ & c"]
FORMULA = "traits(-site) ~ pH + latent(1 | site, d=1, unique=False)"
FILES = ["counts.csv", "--environment", "sites.csv", "--family", "poisson"]


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, sites = np.random.default_rng(1), [f"@{i}" for i in range(20)]
    counts = pd.DataFrame(rng.poisson(np.exp(1.5 + rng.normal(size=(20, 1)) * [0.6, 0.5, -0.7])), columns=SPECIES)
    counts.assign(site=sites).to_csv("counts.csv", index=False)
    pd.DataFrame({"site": sites, "pH": rng.normal(size=20), "depth": 1}).to_csv("sites.csv", index=False)
    Path("flat.nwk").write_text("((a,b),c);")
    Path("unclear.csv").write_text("site;pH\n@0;1,234\n")
    return pd.read_csv("counts.csv").merge(pd.read_csv("sites.csv").drop(columns="depth"))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(contents, "figures", lambda fit: [])


def test_the_saved_results_are_the_librarys_and_labels_stay_text(survey, capsys):
    assert cli.main(["fit", FORMULA, *FILES, "--out", "new/out"]) == 0
    assert "Left out" not in capsys.readouterr().err
    fit = jsdm.fit(FORMULA.replace("-site", "-site, -pH"), survey, family="poisson")
    saved = {path.stem: pd.read_csv(path) for path in Path("new/out").glob("*.csv")}
    assert {f"{name}.csv" for name in saved} == set(contents.TABLES)
    np.testing.assert_allclose(saved["parameters"][["estimate", "se"]].T, [fit.params, fit.bse], atol=1e-6)
    np.testing.assert_allclose(
        saved["fitted"].set_index(["site", "trait"])["fitted"]["'@3", "<b>"], fit.fittedvalues[3, "<b>"]
    )
    np.testing.assert_allclose(np.sort(saved["coefficients"]["estimate"]), np.sort(fit.fe_params), atol=1e-6)
    assert "subjects" in saved["checks"]
    assert saved["loadings"]["trait"].tolist() == ["'=1+1", "<b>", "$a^$ & c"]
    for table in saved.values():
        assert not any(cell.startswith(("=", "@")) for cell in table.to_numpy().ravel() if isinstance(cell, str))
    page = Path("new/out/report.html").read_text("utf-8")
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert [source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/png;"] * 5


def test_results_are_replaced_only_on_request_and_other_files_never(no_figures, capsys):
    assert cli.main(["fit", FORMULA, *FILES, "--out", "."]) == 0
    before, simpler = Path("parameters.csv").read_bytes(), ["fit", "traits(-site) ~ 1", *FILES, "--out", "."]
    capsys.readouterr()
    assert cli.main(simpler) == 1
    printed = capsys.readouterr()
    assert "--overwrite" in printed.err and not printed.out
    assert cli.main(["fit", "traits(oops) ~ 1", *simpler[2:], "--overwrite"]) == 1
    assert cli.main(["fit", "fitted ~ 1", "fitted.csv", "--out", ".", "--overwrite"]) == 1
    assert Path("parameters.csv").read_bytes() == before
    assert cli.main([*simpler, "--overwrite"]) == 0
    assert len(pd.read_csv("parameters.csv")) == 3
    assert not Path("loadings.csv").exists() and Path("counts.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["traits(-site) ~ ph", *FILES], r"at character 17 \(ph\).*Did you mean 'pH'"),
        (["traits(-site) ~ (pH", *FILES], "never closed"),
        (["cuont ~ pH", *FILES], "no column 'cuont'"),
        ([FORMULA, "absent.csv"], "Cannot read 'absent.csv'"),
        ([FORMULA, "."], "Cannot read"),
        ([FORMULA, *FILES[:3], "--family", "poison"], "Did you mean 'poisson'"),
        ([FORMULA, *FILES, "--family", "gamma"], "TRAIT=NAME"),
        ([FORMULA, *FILES[:2], "unclear.csv"], "--environment-decimal '.' or --environment-decimal ','"),
        ([FORMULA, *FILES, "--tree", "flat.nwk"], "--lengths grafen"),
        ([FORMULA, *FILES, "--tree", "flat.nwk", "--lengths", "grafen"], "does not use --tree"),
        (["traits(-site) ~ phylo_dep(site)", *FILES], "--tree FILE"),
        (["traits(-site) ~ 1", "counts.csv", "--site", "sit"], "Did you mean 'site'"),
        (["traits(-site) ~ 1", "counts.csv", "--family=a=gamma", "--family=a=poisson"], "gives 'a' both"),
        ([FORMULA, *FILES, "--pedigree", "sites.csv", "--pedigree-header", "99"], "Line 99"),
        ([FORMULA, *FILES, "--out", "counts.csv"], "Cannot write to 'counts.csv'"),
    ],
)
def test_bad_input_gives_one_line(arguments, message, capsys):
    assert cli.main(["fit", *arguments]) == 1
    printed = capsys.readouterr()
    assert re.fullmatch(f"jsdm: error: .*{message}.*\n", printed.err) and not printed.out


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["fit", FORMULA],
        ["fit", FORMULA, *FILES, "--penalty", "much"],
        ["fit", FORMULA, *FILES, "--fill", "inf"],
        ["fit", FORMULA, *FILES, "--lengths", "grafen"],
        ["fit", FORMULA, *FILES, "--overwrite"],
        ["fit", FORMULA, *FILES, "--column-data-header", "0"],
        ["fit", FORMULA, *FILES, "--environment", "other.csv"],
    ],
)
def test_a_wrong_command_line_gives_one_line(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert re.fullmatch("jsdm: error: .*--help'.\n", capsys.readouterr().err)


def test_families_can_differ_by_trait(capsys):
    families = [f"--family={trait}={name}" for trait, name in zip(SPECIES, ["poisson", "poisson", "gaussian"])]
    assert cli.main(["fit", "traits(-site) ~ 1", "counts.csv", *families]) == 0
    assert "poisson (log), gaussian (identity)" in capsys.readouterr().out


def test_row_numbers_join_the_tables_and_are_no_trait(capsys):
    Path("fish.csv").write_text('"","trout","minnow"\n"1",2,0\n"2",4,4\n"3",9,2\n"4",11,1\n')
    Path("pools.csv").write_text('Pools\n\n"","deep"\n"3",1\n"1",0\n"4",1\n"2",0\n')
    assert cli.main(["fit", "traits(-minnow) ~ deep", "fish.csv", "--environment", "pools.csv", "--out", "out"]) == 0
    assert "warning: Left out line 1 ('Pools') of 'pools.csv'" in capsys.readouterr().err
    np.testing.assert_allclose(pd.read_csv("out/coefficients.csv")["estimate"], [3, 7], atol=1e-5)


@pytest.mark.skipif(os.name != "posix", reason="Windows ends a program without a signal")
def test_a_request_to_stop_leaves_no_temporary_folder():
    program = (
        "import signal, sys; from jsdm.cli import contents, main as cli;"
        "contents.figures = lambda fit: signal.raise_signal(signal.SIGTERM);"
        "cli.main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", program, "fit", "traits(-site) ~ 1", *FILES, "--out", "out"]
    run = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONPATH": str(Path(jsdm.__file__).parents[1])}
    )
    assert run.returncode == 128 + signal.SIGTERM
    assert list(Path("out").iterdir()) == []


def test_the_module_runs_as_a_program():
    command = [sys.executable, "-m", "jsdm", "fit", "y ~ x", "absent.csv"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(jsdm.__file__).parents[1])
    assert run.returncode == 1 and re.fullmatch("jsdm: error: Cannot read.*\n", run.stderr)


def test_frequency_weights_and_a_correlated_residual_lose_no_table():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, 1)) + rng.normal(size=(30, 1)).repeat(4, axis=0) + rng.normal(0, 0.5, (120, 3))
    pd.DataFrame(values, columns=list("abc")).assign(g=np.arange(120) // 4, k=np.arange(120) % 3 + 1).to_csv(
        "d.csv", index=False
    )
    assert cli.main(["fit", "a ~ b", "d.csv", "--weights", "k", "--out", "counted"]) == 0
    assert pd.read_csv("counted/fitted.csv").residual.notna().sum() == 120
    assert cli.main(["fit", "traits(a:c) ~ latent(1 | g)", "d.csv", "--out", "joint"]) == 0
    assert set(pd.read_csv("joint/loadings.csv").term) == {"g"}
