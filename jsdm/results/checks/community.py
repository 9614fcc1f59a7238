"""Models of a community that fit without trouble, and then mislead."""

from collections.abc import Iterator

import numpy as np

from jsdm.design.fixed.encoding import Feature
from jsdm.families import Gaussian
from jsdm.results.checks.boundaries import VANISHED, scaled_factor
from jsdm.results.checks.reason import Reason, named
from jsdm.results.covariates.coefficients import corner_coefficients, feature_name
from jsdm.results.prediction.means import inflated_means, inflation_message
from jsdm.results.state import FitState

_ZEROS = 0.2  # a share of the cells


def gaussian_counts(fit: FitState) -> Iterator[Reason]:
    """Counts or presences with many zeros under the default family, as when ``family=`` is forgotten."""
    problem = fit.problem
    for family, traits in problem.families:
        if type(family) is not Gaussian:
            continue
        y = problem.y[traits]
        seen = problem.observed[traits]
        whole = ((y >= 0) & (y == np.round(y))).all(axis=1, where=seen)
        if (sparse := whole & ((y == 0).mean(axis=1, where=seen) > _ZEROS)).any():
            remedy = "binomial" if y[sparse].max(where=seen[sparse], initial=0) == 1 else "nbinom2"
            labels = fit.traits[traits[sparse]]
            message = (
                f"The values of {named(labels)} are whole numbers with many zeros, which the gaussian family "
                f"does not suit. Use family={remedy!r}, or 'ordinal' for classes."
            )
            yield Reason("caution", "family", message, tuple(labels))


def means(fit: FitState) -> Iterator[Reason]:
    """Means over new sites that the data contradict. The estimates stand, and `predict` warns by itself."""
    if len(ratios := inflated_means(fit)):
        yield Reason("note", "means", inflation_message(ratios), tuple(ratios.index))


def fourth_corner(fit: FitState) -> Iterator[Reason]:
    """Attributes that are left to explain every difference between slopes, so that cells stand in for species."""
    fixed = fit.spec.fixed
    features = dict.fromkeys(fixed.features[fixed.feature[at]] for at in corner_coefficients(fit))
    varying: set[Feature] = set()
    vanished: set[Feature] = set()
    for number, (term, labels, _, _) in enumerate(fit.terms):
        if term.on_traits:
            for size, i in zip(np.linalg.norm(scaled_factor(fit, number), axis=1), labels.encoding.feature):
                (varying if size >= VANISHED else vanished).add(labels.encoding.features[i])
    if names := [feature_name(f) for f in features if f not in varying | vanished]:
        message = (
            f"The slopes on {named(names)} have no random part, so the fourth corner takes the attributes to explain "
            "every difference between species, and its p-values are too small. Add one, as in (0 + x | trait)."
        )
        yield Reason("caution", "fourth corner", message, tuple(names))
    if any(term.block.structure.kind == "latent" and not term.on_traits for term in fit.problem.terms) and (
        random := [f for f in features if f in varying | vanished]
    ):
        names = list(map(feature_name, random))
        gone = not varying.issuperset(random)
        message = (
            f"Latent axes can take the variance of the random slopes on {named(names)}{', which is zero here' * gone}. "
            "That makes the fourth corner's p-values too small. Confirm them by fitting free slopes, and regressing "
            "their extract_coefficients() on the attributes."
        )
        yield Reason("caution" if gone else "note", "fourth corner", message, tuple(names))
