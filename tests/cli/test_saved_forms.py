"""Published data, saved in the many ways that people save them, fit alike through the library and the command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.cli.main import main
from tests.support import shared

VIGNETTE_DATA = Path(__file__).parents[2] / "vignettes" / "data"
PAGEL, PHYLOLM = "range ~ log(size) + phylo_dep(1 | species, rho=None)", -250.21581


def csv(edit=str, encoding="utf-8", **options):
    def save(table, path):
        path.write_bytes(edit(table.to_csv(lineterminator="\n", **{"index": False} | options)).encode(encoding))
        return path

    return save


def workbook(table, path):
    table.to_excel(path.with_suffix(".xlsx"), index=False, startrow=2, startcol=1)
    return path.with_suffix(".xlsx")


def with_gaps(text):
    """With one more row, in which every number is missing."""
    return csv(lambda saved: saved + ",".join(["Canis_lupus", *[text] * saved.split("\n")[0].count(",")]) + "\n")


FORMS = {
    "clean": csv(),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "byte-order mark": csv(encoding="utf-8-sig"),
    "Windows": csv(lambda text: "Relevés à 5°C\r\n" + text.replace("\n", "\r\n"), "cp1252"),
    "UTF-16 with tabs": csv(encoding="utf-16", sep="\t"),
    "title": csv(lambda text: "Table S1, revised\n\n" + text),
    "empty rows": csv(lambda text: text.replace("\n", "\n\n,,\n")),
    "stray spaces": csv(lambda text: text.replace(",", " , ")),
    "shuffled": lambda table, path: csv()(table.sample(frac=1, random_state=len(path.name)), path),
    "workbook": workbook,
}
GAPS = {f"{text!r} for missing": with_gaps(text) for text in ("", "NA", ".", "-")}


def command_llf(capsys, *arguments):
    assert main(["fit", *map(str, arguments)]) == 0
    return float(re.search(r"Log-likelihood: +(\S+)", capsys.readouterr().out)[1])


@pytest.fixture(scope="module")
def spider():
    """The tables, and the log-likelihood of separate Poisson regressions by statsmodels."""
    from statsmodels.discrete.discrete_model import Poisson

    counts, sites = shared.table("spider/abundance.csv"), shared.table("spider/environment.csv")
    design = np.column_stack([np.ones(len(sites)), sites["moss"]])
    return counts, sites, sum(Poisson(counts[name], design).fit(disp=0).llf for name in counts.columns[1:])


def numbered(table):
    return table.assign(site=table["site"].str[1:].astype(int))


LAYOUTS = {
    "species in rows": lambda counts, sites: (counts.set_index("site").T.reset_index(names="species"), sites),
    "numeric sites": lambda counts, sites: (numbered(counts), numbered(sites).astype({"site": float})[::-1]),
    "numeric sites in columns": lambda counts, sites: (
        numbered(counts).set_index("site").T.reset_index(names="name"),
        numbered(sites),
    ),
    "row names": lambda counts, sites: (counts.rename(columns={"site": ""}), sites.rename(columns={"site": ""})),
    "spaces and units": lambda counts, sites: (
        counts.rename(columns=lambda name: name if name == "site" else f"{name[:4]} {name[4:]} (n)"),
        sites.rename(columns={"moss": "moss cover (log %)"}),
    ),
}


@pytest.mark.parametrize("form", [*FORMS, *GAPS, *LAYOUTS])
def test_the_spider_files_fit_alike_in_every_form(form, spider, tmp_path, capsys):
    counts, sites, expected = spider
    counts, sites = LAYOUTS.get(form, lambda *tables: tables)(counts, sites)
    save = (FORMS | GAPS).get(form, csv())
    data, environment = save(counts, tmp_path / "counts.csv"), save(sites, tmp_path / "environment.csv")
    moss = f"`{sites.columns[4]}`"
    long, wide = f"value ~ 0 + trait + trait:{moss}", f"traits(-site) ~ {moss}"
    table = jsdm.to_long(jsdm.read_table(data), jsdm.read_table(environment))
    assert jsdm.fit(long, table, family="poisson", penalty=None).llf == pytest.approx(expected, abs=1e-5)
    for formula in (long, wide):
        found = command_llf(capsys, formula, data, "--environment", environment, "--family=poisson", "--penalty=none")
        assert found == pytest.approx(expected, abs=1e-3)


def test_the_spider_presences_need_their_zeros(spider, tmp_path, capsys):
    counts, sites, expected = spider
    records = csv()(counts.melt("site", var_name="species").query("value > 0"), tmp_path / "records.csv")
    arguments = ["--environment", str(csv()(sites, tmp_path / "sites.csv")), "--family=poisson", "--penalty=none"]
    long = ["value ~ 0 + species + species:moss", str(records), "--trait", "species", *arguments]
    assert main(["fit", *long]) == 1
    assert re.search("only presences.*--fill 0", capsys.readouterr().err)
    assert command_llf(capsys, *long, "--fill", 0) == pytest.approx(expected, abs=1e-3)
    blanks = csv()(counts.replace(0, np.nan), tmp_path / "blanks.csv")
    found = command_llf(capsys, "traits(-site) ~ moss", blanks, *arguments, "--fill", 0)
    assert found == pytest.approx(expected, abs=1e-3)


def as_nexus(text):
    tips = re.findall(r"[(,]([A-Z][^:]*)", text)
    table = ",\n".join(f"{i} {tip}" for i, tip in enumerate(tips, 1))
    text = re.sub(r"(?<=[(,])[A-Z][^:]*", lambda tip: f"{tips.index(tip[0]) + 1}[&rate=1]", text)
    return f"#NEXUS\nbegin trees;\ntranslate\n{table};\ntree one = [&R] {text}\nend;"


def retyped(edit):
    return lambda text: re.sub(r"(?<=[(,])[A-Z][^:]*", lambda tip: edit(tip[0]), text)


TREES = {
    "NEXUS": as_nexus,
    "underscores": retyped(lambda tip: tip.replace(".", "_")),
    "quoted spaces": retyped(lambda tip: f"'{tip.replace('.', ' ')} '"),
    "capitals": retyped(str.upper),
    "support values": lambda text: re.sub(r"\)[^:;]*:", ")0.95:", text),
    "zero-length branches": lambda text: re.sub(r"(Puma\.concolor:[^,)]*)", r"(\1):0", text),
    "polytomy of extra tips": lambda text: text.replace("(", "(extra:1,other:2,", 1),
    "not quite ultrametric": lambda text: re.sub(
        r"(Puma\.concolor:)([^,)]*)", lambda m: f"{m[1]}{float(m[2]) + 1e-7}", text
    ),
}


@pytest.mark.parametrize("form", [*FORMS, *GAPS, *TREES])
def test_the_carnivore_files_fit_alike_in_every_form(form, tmp_path, capsys):
    data = (FORMS | GAPS).get(form, csv())(pd.read_csv(VIGNETTE_DATA / "carnivore_traits.csv"), tmp_path / "traits.csv")
    clean, tree = (VIGNETTE_DATA / "carnivore_tree.nwk").read_text(), tmp_path / "tree"
    tree.write_text(TREES.get(form, str)(clean))
    assert (tree.read_text() != clean) == (form in TREES)
    assert jsdm.fit(PAGEL, jsdm.read_table(data), tree=jsdm.read_tree(tree)).llf == pytest.approx(PHYLOLM, abs=1e-4)
    assert command_llf(capsys, PAGEL, data, "--tree", tree) == pytest.approx(PHYLOLM, abs=1e-3)
