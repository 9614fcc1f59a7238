"""Signs that the data say little about a structured term."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.results.state import FitState

_VARIANCE_SHARE = 1e-4
_LOADING = 0.05
_GEOMETRY = 1e-8
_LOCATIONS = 64


@dataclass(frozen=True)
class Geometry:
    """Whether rho and the range change the spatial covariance in different ways.

    Attributes
    ----------
    derivative_norms
        The Frobenius norms of the derivatives of ``K_rho / trace(K)`` in rho and in log kappa.
    relative_singular_value
        The ratio of their singular values once both have length 1; near 0, the two cannot be told apart.
    location_indices
        The levels used, counted from 0.
    """

    relative_singular_value: float
    derivative_norms: tuple[float, float]
    kappa: float
    rho: float
    n_locations: int
    location_indices: tuple[int, ...] = field(repr=False)
    tolerance: float = _GEOMETRY


@dataclass(frozen=True)
class Diagnostics:
    """Specific weaknesses of a structured term. Their absence does not show that rho is estimated well.

    Attributes
    ----------
    weak_total_source, weak_shared_component
        Whether the term, or its shared part, gives no trait more than `variance_share_threshold` of its variance
        beside sigma.
    standardized_loadings, informative_loadings
        The root of each trait's shared share of the term's variance, and how many exceed `loading_threshold`.
    weak_loading_psi_separation
        Whether the term has a Psi and fewer than three informative loadings.
    """

    weak_total_source: bool
    messages: tuple[str, ...]
    weak_shared_component: bool | None = None
    standardized_loadings: pd.Series | None = None
    informative_loadings: int | None = None
    weak_loading_psi_separation: bool | None = None
    range_strength_geometry: Geometry | None = None
    variance_share_threshold: float = _VARIANCE_SHARE
    loading_threshold: float = _LOADING


def diagnose(fit: FitState, number: int, reported: dict[str, float]) -> Diagnostics:
    """Examine one structured term, whose source has the `reported` parameters."""
    term = fit.terms[number].term
    labels = fit.terms[number].labels
    parameters = fit.terms[number].parameters
    structure = term.block.structure
    factor = term.block.factor(parameters)
    total = (factor**2).sum(axis=1)
    shared = (factor[:, : structure.shared] ** 2).sum(axis=1)
    # Traits without a Gaussian sigma are judged against a variance of 1 on their own scale.
    noise = np.where(
        fit.problem.with_sigma, (fit.layout.phi(fit.x)[:1] ** 2).sum(axis=0), fit.problem.residual_scale**2
    )
    noise = (
        noise[(term.design.weights != 0).argmax(axis=1)] / (term.design.features**2).mean(axis=1)[term.design.feature]
    )
    largest = term.block.diagonal(parameters).max()

    def weak(variance: Array) -> bool:
        return bool((largest * variance < _VARIANCE_SHARE * (largest * variance + noise)).all())

    found = Diagnostics(weak(total), ())
    if structure.kind == "latent":
        loadings = pd.Series(np.sqrt(shared / np.where(total > 0, total, np.inf)), labels.labels)
        informative = int((loadings > _LOADING).sum())
        found = Diagnostics(weak(total), (), weak(shared), loadings, informative, structure.unique and informative < 3)
    geometry = _geometry(term.block, parameters, reported["kappa"]) if "kappa" in reported else None
    flags = {
        "The term explains almost no variance, so the data say little about rho.": found.weak_total_source,
        "The shared axes explain almost no variance. Use an indep term.": found.weak_shared_component,
        "Fewer than three loadings are informative, so Lambda and Psi cannot be told apart. Use their sum.": (
            found.weak_loading_psi_separation
        ),
        "Rho and the range change the covariance in the same way at these locations. Fix rho.": (
            geometry and term.block.rho is None and geometry.relative_singular_value <= _GEOMETRY
        ),
    }
    messages = (
        *(text for text, on in flags.items() if on),
        *labels.origin.cautions(labels.levels, reported),
    )
    return replace(found, range_strength_geometry=geometry, messages=messages)


def _geometry(block: Block, parameters: Array, kappa: float) -> Geometry:
    """The source's one parameter is log kappa, give or take a constant."""
    assert block.source is not None
    source = block.source
    rho = block.strength(parameters)
    step = 1e-5
    picked = np.round(np.linspace(0, block.levels - 1, min(block.levels, _LOCATIONS))).astype(int)

    def shape(shift: float, strength: float) -> Array:
        matrix = source.covariance(parameters[block.source_slice] + shift, picked)
        return (strength * matrix + (1 - strength) * np.diag(matrix.diagonal())).ravel() / matrix.trace()

    slopes = np.array([shape(0, 1) - shape(0, 0), (shape(step, rho) - shape(-step, rho)) / (2 * step)])
    norms = np.linalg.norm(slopes, axis=1)
    ratio = 0.0
    if (norms > 1e-10).all():
        values = np.linalg.svd(slopes / norms[:, None], compute_uv=False)
        ratio = float(values[1] / values[0])
    return Geometry(ratio, (float(norms[0]), float(norms[1])), kappa, rho, block.levels, tuple(picked.tolist()))
