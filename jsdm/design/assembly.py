"""A model joined to its data, and the one way to change how it is fitted."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.pairing import OBSERVATION
from jsdm.design.data.training import Training
from jsdm.design.distributions.families import adapt_families, first_ties, share_parameters
from jsdm.design.distributions.sigma import without_sigma
from jsdm.design.distributions.ties import Ties, residual_term
from jsdm.design.method import Choice, Method
from jsdm.design.spec import ModelSpec
from jsdm.engine import Problem
from jsdm.inputs.labels import label_text
from jsdm.parallel import engine_context


@dataclass(frozen=True, eq=False)
class Assembly:
    """A model ready to fit.

    Attributes
    ----------
    frame, weights
        The data as given, and the ``weights=`` option as given: a column's name, an array or None.
    training
        The data by cell, and where each cell lies in the frame.
    unit_of_row
        The unit of each of the problem's rows.
    problem
        The arrays that the engine fits, which always agree with the `method`.
    """

    spec: ModelSpec
    method: Method
    frame: pd.DataFrame
    weights: object
    training: Training
    unit_of_row: Array
    problem: Problem

    @property
    def ties(self) -> Ties:
        """What the traits share."""
        return self.method.ties.value

    @property
    def residual_name(self) -> str | None:
        """What results call the correlated residual, if there is one."""
        return next((self.spec.terms[number].name for number in self.problem.residual), None)

    @property
    def takes_residual(self) -> bool:
        """Whether the model could be given a correlated residual: a weight or quadrature would not reach one."""
        problem = self.problem
        precise = self.spec.weighting.where(self.spec.traits, "precisions")
        unweighted = np.ndim(problem.weights) == 0 and not (precise.any() and np.ptp(problem.size[precise]))
        return self.training.pairing is not None and unweighted and not problem.quadrature_points


def with_method(assembly: Assembly, method: Method) -> Assembly:
    """The same model, fitted another way. Ties are taken as far as they apply to it."""
    if method is assembly.method:
        return assembly
    problem = replace(
        assembly.problem,
        quadrature_points=method.quadrature_points.value,
        reml=method.reml.value,
        prior_scales=method.prior.value,
    )
    changed = replace(assembly, method=method, problem=problem)
    if method.ties.value == assembly.ties:
        return changed
    with engine_context():
        return _with_its_ties(changed)


def _with_its_ties(assembly: Assembly) -> Assembly:
    """Build again the families, their parameters and the correlated residual, which are what ties govern."""
    spec = assembly.spec
    dispersion = spec.options.dispersion
    training = assembly.training
    written = len(spec.term_names.names)
    always_apart = first_ties(training, spec.families, dispersion).by_trait
    ties = replace(assembly.ties, by_trait=assembly.ties.by_trait | always_apart)
    families = adapt_families(training, spec.families, dispersion, ties)
    problem = replace(assembly.problem, families=families, terms=assembly.problem.terms[:written])
    bare = without_sigma(problem, spec.options, list(map(label_text, spec.traits)))
    noisy = problem.traits_where(lambda family: family.normal) & ~bare
    labels = spec.terms[:written]
    if ties.residual_axes and noisy.sum() > 1 and assembly.takes_residual:
        name = "residual" if "residual" not in spec.term_names.aliases else OBSERVATION
        term, described = residual_term(training.sheet.grid, np.flatnonzero(noisy), ties.residual_axes, name)
        problem = replace(problem, terms=(*problem.terms, term))
        labels = (*labels, described)
        bare = bare | noisy
    else:
        ties = replace(ties, residual_axes=0)
    return replace(
        assembly,
        spec=replace(spec, terms=labels),
        method=replace(assembly.method, ties=Choice(ties, assembly.method.ties.reason)),
        problem=share_parameters(problem, dispersion, ties, bare),
    )


def with_ties(assembly: Assembly, ties: Ties, reason: str) -> Assembly:
    """The same model with other ties between its traits."""
    return with_method(assembly, replace(assembly.method, ties=Choice(ties, reason)))


def with_quadrature(assembly: Assembly, points: int, reason: str) -> Assembly:
    """The same model with some quadrature nodes for each axis, or with none."""
    return with_method(assembly, replace(assembly.method, quadrature_points=Choice(points, reason)))
