"""The last tier of the elimination: the effects that belong to traits, such as species' random slopes.

They touch every row, so they form one dense block. They add ``b' features`` to eta, with b shaped (features, traits)
and ``vec(b) = F e`` for standard normal e. Under REML the fixed effects join this tier with a flat prior, which counts
in its determinant but leaves their values to the optimiser.
"""

import numpy as np
from scipy.linalg import block_diag

from jsdm.arrays import Array
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem, Term
from jsdm.errors import JsdmError


class TraitTier:
    """The trait tier's features, and F as a function of x.

    `size` counts the random effects alone, and `logdet` is what a change of basis takes out of the determinant.
    """

    def __init__(self, problem: Problem, layout: ParameterLayout) -> None:
        self.terms = [(term, at) for term, at in zip(problem.terms, layout.terms) if term.on_traits]
        if any(term.block.has_range for term, _ in self.terms):
            raise JsdmError("A term on the traits cannot estimate a range or a rate. Put that source on the rows.")
        self.size = sum(term.block.levels * term.block.structure.index.shape[1] for term, _ in self.terms)
        features = [term.design.features for term, _ in self.terms]
        self.flat = []
        self.logdet = 0.0
        if problem.reml and len(problem.fixed):
            # An orthonormal basis keeps the determinant's digits when covariates are nearly collinear.
            basis, triangle = np.linalg.qr(problem.fixed.features.T)
            spread = triangle @ problem.fixed.matrix().toarray().reshape(triangle.shape[1], -1)
            spread, triangle = np.linalg.qr(spread.reshape(-1, len(problem.fixed)))
            features.append(basis.T)
            self.flat = [spread]
            self.logdet = 2 * float(np.log(np.abs(triangle.diagonal())).sum())
        self.features = np.vstack([np.empty((0, problem.rows)), *features])

    def root(self, x: Array) -> Array:
        """F. A term's effects are ordered by column of L, then by eigenvector of K."""
        parts = []
        for term, at in self.terms:
            loadings = term.design.spread(term.block.factor(x[at.block]))
            levels = _levels_root(term, x[at.block])[term.level]
            parts.append((loadings[..., None] * levels[:, None]).reshape(len(loadings) * len(levels), -1))
        parts += self.flat
        return parts[0] if len(parts) == 1 else block_diag(*parts)

    def scores(self, x: Array, effects: Array) -> list[Array]:
        """Each term's scores f, (columns of L, levels)."""
        found = []
        begin = 0
        for term, at in self.terms:
            own = effects[begin : (begin := begin + term.block.levels * term.block.structure.index.shape[1])]
            found.append(own.reshape(-1, term.block.levels) @ _levels_root(term, x[at.block]).T)
        return found

    def add_gradient(self, gradient: Array, x: Array, in_covariance: Array) -> None:
        """Add the derivatives in the terms' parameters, given the symmetric derivative in ``F F'``."""
        begin = 0
        for term, at in self.terms:
            block = term.block
            design = term.design
            loadings = design.spread(block.factor(x[at.block]))
            span = slice(begin, begin := begin + loadings.shape[0] * loadings.shape[1])
            slope = in_covariance[span, span].reshape(loadings.shape[:2] * 2)
            root = _levels_root(term, x[at.block])[term.level]
            in_loadings = 2 * np.tensordot(slope * (root @ root.T)[:, None], loadings, 2)
            in_factor = np.einsum("ct,ctj->cj", design.weights, in_loadings[design.feature])
            gradient[at.factor] += block.structure.collect(in_factor)
            if block.rho is None:
                vectors = block.spectrum.vectors[term.level]
                between = (vectors * (block.spectrum.values - 1)) @ vectors.T
                in_rho = (np.tensordot(slope * between[:, None], loadings, 2) * loadings).sum()
                gradient[at.rho] += in_rho * np.sin(2 * x[at.rho])


def _levels_root(term: Term, parameters: Array) -> Array:
    """A square root of K_rho."""
    rho = term.block.strength(parameters)
    values, vectors = term.block.spectrum
    return vectors * np.sqrt(rho * values + 1 - rho)
