"""One small example of every source, with its K straight from the defining formula."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

import jsdm
from jsdm.inputs.trees.tree import as_tree
from tests.support import dense
from tests.support.models import random_tree, wide_data

LEVELS = 12
LABELS = [f"s{i:03}" for i in range(LEVELS)]


class Example(NamedTuple):
    """`covariance` maps the reported parameters to K among LABELS."""

    prefix: str
    grouping: str
    options: dict
    covariance: Callable

    def term(self, mode, design="1", arguments=""):
        return f"{self.prefix}_{mode}({design} | {self.grouping}{arguments})"


def relationships(parents):
    """The tabular method, for members whose parents come first; -1 is unknown."""
    A = np.zeros((len(parents) + 1,) * 2)
    for i, (sire, dam) in enumerate(parents):
        A[i, :i] = A[:i, i] = (A[sire, :i] + A[dam, :i]) / 2
        A[i, i] = 1 + A[sire, dam] / 2
    return A[:-1, :-1]


def pedigree_table(parents, labels):
    sire, dam = np.array([*labels, None], object)[np.transpose(parents)]
    return pd.DataFrame({"id": labels, "sire": sire, "dam": dam})


def labelled(matrix, labels=LABELS):
    """A table whose rows and columns are each shuffled."""
    table = pd.DataFrame(matrix, labels, labels)
    return table.sample(frac=1, random_state=1).sample(frac=1, random_state=2, axis=1)


def matern(mesh, points, kappa):
    Q = (kappa**4 * mesh.c0 + 2 * kappa**2 * mesh.g1 + mesh.g2).toarray()
    A = mesh.project(points).toarray()
    return A @ np.linalg.solve(Q, A.T)


def _examples():
    rng = np.random.default_rng(5)
    tree = as_tree(random_tree([*LABELS, "extra"], rng, ultrametric=False))
    members = ["f0", "f1", "f2", *LABELS]
    parents = [(-1, -1)] * 3 + [(0, 1), (0, 1), (2, -1), (3, 4), (3, 5), (6, 6), (6, 7), (0, 9), (8, 9), (8, 9)]
    parents += [(10, 11), (3, 2)]
    A = relationships(parents)
    full, low = (root @ root.T / root.shape[1] for root in (rng.normal(size=(LEVELS, n)) for n in (20, 5)))
    places = pd.DataFrame({"east": rng.uniform(0, 30, LEVELS), "north": rng.uniform(0, 20, LEVELS)}, LABELS)
    places["plot"] = list("ppqqppqrqpqr")
    places["year"] = [2001, 2002, 2001, 2004, 2007, 2003, 2005, 2002, 2010, 2005, 1999, 2003]
    places["day"] = places.year + rng.uniform(0, 0.9, LEVELS)
    corners = [[-5, -5], [35, -5], [35, 25], [-5, 25], [10, 10], [21, 9]]
    triangles = [[0, 1, 5], [0, 5, 4], [1, 2, 5], [2, 4, 5], [2, 3, 4], [3, 0, 4]]
    mesh = jsdm.make_mesh(places, ["east", "north"], vertices=corners, triangles=triangles)
    same = np.equal.outer(*[places["plot"].to_numpy(str)] * 2)
    years, days = (np.abs(np.subtract.outer(*[places[name].to_numpy()] * 2)) for name in ("year", "day"))
    inverse = sp.csr_array(np.linalg.inv(A).round(13)), members
    return places, {
        "tree": Example("phylo", "species", {"tree": tree}, lambda: dense.brownian(tree, LABELS)),
        "vcv": Example("phylo", "species", {"vcv": labelled(40 * full)}, lambda: 40 * full),
        "pedigree": Example("animal", "species", {"pedigree": pedigree_table(parents, members)}, lambda: A[3:, 3:]),
        "Ainv": Example("animal", "species", {"Ainv": inverse}, lambda: A[3:, 3:]),
        "singular": Example("kernel", "species", {"K": labelled(low)}, lambda: low),
        "space": Example("spatial", "species", {"mesh": mesh}, lambda kappa, range: matern(mesh, places, kappa)),
        "ar1": Example("temporal", "plot, time=year", {}, lambda phi: same * phi**years),
        "ou": Example(
            "temporal", "plot, time=day, structure='ou'", {}, lambda rate, half_life: same * np.exp(-rate * days)
        ),
    }


PLACES, EXAMPLES = _examples()


def located_data(family="gaussian", missing=False, replicates=2):
    """Replicates of LABELS, each with its point and its time."""
    data = wide_data(family, LEVELS, replicates, missing).drop(columns="year")
    return data.join(PLACES, on="species")
