"""Simulated data of any size."""

import numpy as np
import pandas as pd
from scipy import special


def names(count):
    return [f"y{j:04}" for j in range(count)]


def responses(rng, eta, family):
    if family == "gaussian":
        return rng.normal(eta, 0.7)
    if family == "binomial":
        return (rng.random(eta.shape) < special.expit(eta)).astype(np.int8)
    return rng.poisson(np.exp(eta) * (rng.gamma(2, 0.5, eta.shape) if family == "nbinom2" else 1))


def table(rng, family, scores, traits, **columns):
    """A wide table with covariates x1 and x2, whose responses load on the given scores."""
    x = rng.normal(size=(len(scores), 2))
    coefficients = np.vstack([rng.normal(0, 0.5, (2, traits)), rng.normal(0, 0.7, (scores.shape[1], traits))])
    intercepts = rng.normal(-0.7 if family == "binomial" else 0.7, 0.7, traits)
    parts = np.array_split(np.hstack([x, scores]), 1 + len(x) * traits // 500_000)
    values = np.vstack([responses(rng, intercepts + part @ coefficients, family) for part in parts])
    return pd.concat(
        [pd.DataFrame({"x1": x[:, 0], "x2": x[:, 1], **columns}), pd.DataFrame(values, columns=names(traits))], axis=1
    )


def community(rng, sites, species, family, rank=2):
    return table(rng, family, rng.normal(size=(sites, rank)), species, site=np.arange(sites))


def phylogeny(rng, tips, traits, family="gaussian", missing=0.1):
    """One row for each tip of a pure-birth tree, with rho = 0.7; and the tree as Newick text."""
    times = np.cumsum(rng.exponential(1 / np.arange(1, tips + 1)))
    times /= times[-1]
    nodes, born, alive = [[]], [0.0], [0]
    states = [np.zeros(traits)]
    for time, place in zip(times[:-1], rng.random(tips - 1)):
        k = int(place * len(alive))
        parent = alive[k]
        states[parent] = states[parent] + rng.normal(0, np.sqrt(time - born[parent]), traits)
        nodes[parent] = [len(nodes), len(nodes) + 1]
        alive[k] = len(nodes)
        alive.append(len(nodes) + 1)
        nodes += [[], []]
        born += [time] * 2
        states += [states[parent]] * 2
    text = {}
    for node in range(len(nodes) - 1, -1, -1):
        end = born[nodes[node][0]] if nodes[node] else 1.0
        inner = "(" + ",".join(text.pop(child) for child in nodes[node]) + ")" if nodes[node] else f"sp{node}"
        text[node] = f"{inner}:{end - born[node]:.12f}"
    ends = np.array([states[node] + rng.normal(0, np.sqrt(1 - born[node]), traits) for node in alive])
    scores = np.sqrt(0.7) * ends + np.sqrt(0.3) * rng.normal(size=ends.shape)
    values = scores @ np.linalg.cholesky(0.5 + 0.5 * np.eye(traits)).T
    values = values if family == "gaussian" else responses(rng, values + 1, family)
    data = pd.DataFrame(np.where(rng.random(values.shape) < missing, np.nan, values), columns=names(traits))
    return data.assign(species=[f"sp{node}" for node in alive], x1=rng.normal(size=tips)), text[0] + ";"


def pedigree(rng, members, traits, herd=50):
    """Ten generations in herds that exchange sires with their neighbours; the records and the pedigree."""
    size = members // 10
    values, parents = [rng.normal(size=(size, traits))], [np.full((2, size), -1)]
    for generation in range(1, 10):
        start = np.arange(size) // herd * herd
        sires = (start + 2 * rng.integers(0, 3, size) + herd * (rng.random(size) < 0.02)) % size
        dams = (start + 2 * rng.integers(0, herd // 2, size) + 1) % size
        values.append((values[-1][sires] + values[-1][dams]) / 2 + rng.normal(0, np.sqrt(0.5), (size, traits)))
        parents.append(np.array([sires, dams]) + (generation - 1) * size)
    sire, dam = np.hstack(parents) + 1
    ids = np.arange(1, 10 * size + 1)
    return table(rng, "gaussian", np.vstack(values), traits, animal=ids), pd.DataFrame(
        {"id": ids, "sire": sire, "dam": dam}
    )


def landscape(rng, sites, species, family="binomial"):
    """Sites in a 10 by 10 square, with two smooth fields made of random waves."""
    xy = rng.uniform(0, 10, (sites, 2))
    waves = rng.normal(size=(2, 2, 100)) / np.sqrt(rng.chisquare(2, (2, 1, 100)))
    fields = np.cos(xy @ waves + rng.uniform(0, 2 * np.pi, (2, 1, 100))).sum(axis=2).T / np.sqrt(50)
    return table(rng, family, fields, species, east=xy[:, 0], north=xy[:, 1], site=np.arange(sites))
