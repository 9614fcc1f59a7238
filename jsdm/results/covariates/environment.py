"""What the covariates explain: each trait's slopes, the variance that they give, and the correlations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.fixed.encoding import Encoding
from jsdm.engine import DELTA_STEP, Posterior, posterior_map
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.formula.graph import Product
from jsdm.inputs.labels import Labels, select_labels
from jsdm.linalg.dense import covariance_root
from jsdm.results.prediction.predict import estimates_root
from jsdm.results.state import FitState
from jsdm.validation import Seed, generator


class Slopes:
    """Each trait's whole coefficient of each covariate: the fixed, fourth-corner, ``lv=`` and random parts together.

    Attributes
    ----------
    products
        For each feature, the term of the formula that it comes from, less the traits and their attributes.
    covariance
        Between the features, over the rows of the fit.
    estimate
        Features by traits.
    partly_known
        For each trait whose fixed effects have no estimate in some rows, the weights of the rows in which they have.
    """

    def __init__(self, fit: FitState) -> None:
        problem = fit.problem
        terms = fit.spec.terms
        self.fit = fit
        self.table = posterior_map(problem)
        varying = [i for i, term in enumerate(problem.terms) if term.on_traits]
        self.posterior = Posterior(self.table, fit.x) if varying else None
        encodings = [fit.spec.fixed, *(labels.lv_covariates for labels in terms if labels.lv_covariates)]
        encodings += [terms[i].encoding for i in varying]
        values = np.vstack([self.table.features(problem), *(problem.terms[i].design.features for i in varying)])
        products = [product for encoding in encodings for product in _row_products(encoding)]
        self.kept = np.flatnonzero([bool(product.factors) for product in products])
        self.products = [products[i] for i in self.kept]
        self.covariance = np.cov(values[self.kept], aweights=problem.row_weights, bias=True).reshape(
            (len(self.kept),) * 2
        )
        self.values = values[self.kept]
        unknown = fit.assembly.training.sheet.placement.unknown
        self.partly_known = {}
        if unknown is not None:
            self.partly_known = {i: problem.row_weights * ~unknown[i] for i in np.flatnonzero(unknown.any(axis=1))}
        self.estimate = self._whole(self.table(fit.x), self.posterior)

    def variance(self, features: Any = slice(None)) -> Array:
        """The variance that some features give each trait."""
        some = self.estimate[features]
        variance = np.einsum("ft,ft->t", self.covariance[features][:, features] @ some, some).clip(min=0)
        for trait, weights in self.partly_known.items():
            variance[trait] = np.cov(some[:, trait] @ self.values[features], aweights=weights, bias=True)
        return variance

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Draws from the normal approximation to the estimate's uncertainty, (features, traits, count)."""
        x = self.fit.x
        root = estimates_root(self.fit)
        posterior = self.posterior
        moves = (self.table.jacobian(x).T @ root).reshape(*self.table.shape, -1)[self.table.linear]
        if posterior is not None:
            base = posterior.state.slopes
            moved = [posterior.moved(x + DELTA_STEP * direction).slopes - base for direction in root.T]
            own = posterior.precision.slopes_root.reshape(*base.shape, -1)
            moves = np.pad(moves, [(0, 0), (0, 0), (0, own.shape[2])])
            moves = np.vstack([moves, np.dstack([np.dstack(moved) / DELTA_STEP, own])])
        return self.estimate[..., None] + moves[self.kept] @ rng.standard_normal((moves.shape[2], count))

    def _whole(self, coefficients: Array, posterior: Posterior | None) -> Array:
        random = [] if posterior is None else [posterior.state.slopes]
        return np.vstack([coefficients[self.table.linear], *random])[self.kept]


def covariate_variances(fit: FitState, groups: Mapping[str, Labels] | None) -> dict[str, Array]:
    """The covariates' joint variance, split between groups in proportion to the variance of each alone."""
    slopes = Slopes(fit)
    names = np.array(_group_names(slopes.products, groups), object)
    order = [name for name in dict.fromkeys([*(groups or ()), *names]) if name in names]
    alone = {name: slopes.variance(names == name) for name in order}
    share = slopes.variance() / np.maximum(sum(alone.values()), 1e-300)
    return {name: variance * share for name, variance in alone.items()}


def environment_correlations(fit: FitState, traits: Labels, alpha: float, nsim: int, seed: Seed) -> pd.DataFrame:
    """For each pair of traits, the correlation over the rows between what the covariates add to their predictors."""
    slopes = Slopes(fit)
    chosen = np.arange(len(fit.traits))
    if not slopes.products:
        raise JsdmError("The model has no covariates, so nothing is due to the environment. Add some to the formula.")
    if traits is not None:
        chosen = np.sort(select_labels(traits, fit.traits, "traits"))
    values = np.dstack([slopes.estimate, slopes.draws(nsim, generator(seed))])[:, chosen]
    sd = np.sqrt(slopes.covariance.diagonal()) + 1e-300
    vectors = np.tensordot(covariance_root(slopes.covariance / sd / sd[:, None]).T * sd, values, 1)
    with np.errstate(invalid="ignore"):  # a trait without slopes has no correlations
        vectors /= np.linalg.norm(vectors, axis=0)
    vectors[:, np.isin(chosen, list(slopes.partly_known))] = np.nan
    rows = [np.empty((0, 3))]
    for i in range(len(chosen) - 1):
        found = np.einsum("fd,ftd->td", vectors[:, i], vectors[:, i + 1 :]).clip(-1, 1)
        estimate = found[:, 0]
        lower, upper = np.quantile(found[:, 1:], [alpha / 2, 1 - alpha / 2], axis=1)
        # Draws scatter away from -1 and 1, so the percentiles alone can miss an estimate close to either.
        rows.append(np.column_stack([estimate, np.minimum(lower, estimate), np.maximum(upper, estimate)]))
    first, second = (fit.traits[chosen[side]] for side in np.triu_indices(len(chosen), 1))
    columns = dict(zip(["estimate", "lower", "upper"], np.vstack(rows).T))
    return pd.DataFrame({"trait_1": first, "trait_2": second} | columns)


def _row_products(encoding: Encoding) -> list[Product]:
    """The product behind each feature, with only the factors that vary over rows."""
    found = []
    for feature, first in zip(encoding.features, np.unique(encoding.feature, return_index=True)[1]):
        nodes = {factor.node for factor, _, _ in feature}
        found.append(Product(tuple(node for node in encoding.products[first].factors if node in nodes)))
    return found


def _group_names(products: list[Product], groups: Mapping[str, Labels] | None) -> list[str]:
    """Each product's group: the one that names it, else the one that names a column in it, else its own."""
    spelling: dict[frozenset[Any], str] = {}
    labels = [spelling.setdefault(frozenset(p.factors), ":".join(node.label for node in p.factors)) for p in products]
    if groups is None:
        return labels
    if not isinstance(groups, Mapping):
        raise JsdmError("groups= must be a dict from names to covariates, as in {'soil': ['pH', 'moisture']}.")
    columns = [{part.text for node in p.factors for part in node.walk() if part.kind == "name"} for p in products]
    known = dict.fromkeys([*labels, *sorted(set().union(*columns))])
    members = {name: {str(member) for member in _as_list(listed)} for name, listed in groups.items()}
    if unknown := sorted(set().union(*members.values()) - set(known)):
        remedy = suggestion(unknown[0], known) if known else "It has none."
        raise JsdmError(f"{unknown[0]!r} in groups= is not a covariate of the model. {remedy}")
    found = []
    for label, used in zip(labels, columns):
        owners = [name for name in members if label in members[name]] or [n for n in members if used & members[n]]
        if len(owners) > 1:
            raise JsdmError(f"{label!r} falls in the groups {listing(owners)}. List that term in just one of them.")
        if not owners and label in members:
            raise JsdmError(f"The group {label!r} has the name of a term that is not in it. Rename the group.")
        found.append(owners[0] if owners else label)
    return found


def _as_list(names: Any) -> list[Any]:
    return list(names) if pd.api.types.is_list_like(names) else [names]
