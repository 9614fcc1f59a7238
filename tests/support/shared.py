"""Reference data that live beside the repository."""

from pathlib import Path

import pandas as pd
import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def path(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} may not be redistributed, and ../shared/data does not hold it")
    return DATA / name


def table(name):
    return pd.read_csv(path(name))


def survey(name):
    """A survey's abundances beside its environment, and its species' names."""
    abundance = table(f"{name}/abundance.csv")
    return abundance.merge(table(f"{name}/environment.csv"), on="site"), list(abundance.columns[1:])
