"""Reference data: the repository's own copy where it may have one, and otherwise the one that lives beside it."""

from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
IN_VIGNETTES = {
    "carnivores/": "carnivore_",
    "classical/": "",
    "aravo/": "aravo_",
    "gryphon/": "gryphon_",
    "mite/": "mite_",
}


def path(name):
    places = [ROOT / "tests" / "data" / name, DATA / name]
    for folder, prefix in IN_VIGNETTES.items():
        if name.startswith(folder):
            places.insert(0, ROOT / "vignettes" / "data" / name.replace(folder, prefix, 1))
    for place in places:
        if place.exists():
            return place
    pytest.skip(f"{name} may not be redistributed, and ../shared/data does not hold it")


def table(name):
    return pd.read_csv(path(name))


def survey(name):
    """A survey's abundances beside its environment, and its species' names."""
    abundance = table(f"{name}/abundance.csv")
    return abundance.merge(table(f"{name}/environment.csv"), on="site"), list(abundance.columns[1:])
