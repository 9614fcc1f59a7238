"""A spatial term's field at the vertices of its mesh."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.sources.space import SpatialSource
from jsdm.engine import stack, term_scores
from jsdm.parallel import engine_context
from jsdm.results.covariates.coefficients import blank_rows
from jsdm.results.inference.parameters import axes_rotation, axis_names
from jsdm.results.state import FitState


def vertex_fields(fit: FitState, number: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The effects on each trait or coefficient, and the scores of `extract_ordination`, by vertex.

    Both are the part that is smooth in space: they leave out what rho or ``lv=`` adds at the sampled points alone.
    """
    block = fit.terms[number].block
    parameters = fit.terms[number].parameters
    source = block.source
    known = block.levels
    assert isinstance(source, SpatialSource)
    # Each vertex becomes a further level, with one row that has no response.
    projection = sp.vstack([source.projection, sp.eye_array(source.nodes)], format="csr")
    wider = replace(block, levels=known + source.nodes, source=SpatialSource(source.field, projection, source))
    rows = blank_rows(fit.problem, np.zeros(source.nodes, int))
    terms = list(rows.terms)
    own = terms[number]
    terms[number] = replace(
        own, block=wider, level=known + np.arange(source.nodes), lv_covariates=0 * own.lv_covariates
    )
    with engine_context():
        scores = term_scores(stack(fit.problem, replace(rows, terms=tuple(terms))), fit.x)[number].mode[:, known:].T
    design = fit.terms[number].term.design
    spread = np.sqrt((design.features**2).mean(axis=1))[design.feature]
    typical = fit.problem.residual_scale[(design.weights != 0).argmax(axis=1)] / spread
    factor = block.uncentred(block.factor(parameters))
    effects = _cleared(scores @ factor.T, typical, fit.terms[number].labels.labels)
    if block.structure.kind != "latent":
        return effects, effects.iloc[:, :0]
    shared = block.structure.shared
    turn = axes_rotation(block, parameters) * np.sqrt(block.unit(parameters))
    return effects, _cleared(scores[:, :shared] @ turn, 1.0, axis_names(shared))


def _cleared(fields: Array, typical: Any, names: Any) -> pd.DataFrame:
    """With zeros for each field that has vanished, whose rounding errors a map would stretch into a vivid pattern."""
    return pd.DataFrame(fields * (np.abs(fields).max(axis=0) > 1e-3 * typical), columns=names)
