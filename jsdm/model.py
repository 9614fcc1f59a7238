"""From a formula and data to a fit, in four stages: parse, assemble, optimise, wrap."""

from dataclasses import dataclass
from typing import Any

from jsdm.design.assembly import Assembly
from jsdm.design.build import assemble
from jsdm.design.expressions.scope import Scope, caller_scope
from jsdm.design.options import OPTION_NAMES, Options, split_keywords
from jsdm.formula import TermGraph, parse_formula
from jsdm.inputs.frames import TableLike, as_frame, snapshot
from jsdm.parallel import engine_context
from jsdm.results.fit import Fit
from jsdm.results.refit import fit_by_default


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A formula checked against its data, ready to fit."""

    assembly: Assembly

    @classmethod
    def from_formula(cls, formula: str | TermGraph, data: TableLike, **options: Any) -> "Model":
        """Build a model without fitting it.

        Parameters
        ----------
        formula, data, **options
            As for `jsdm.fit`.

        Returns
        -------
        Model
        """
        graph = formula if isinstance(formula, TermGraph) else parse_formula(formula)
        settings, objects = split_keywords(options, Options())
        scope = Scope(objects, caller_scope())
        with engine_context():
            assembly = assemble(graph, as_frame(snapshot(data)), settings, scope)
        scope.close(OPTION_NAMES)
        return cls(assembly)

    @property
    def graph(self) -> TermGraph:
        """The parsed formula."""
        return self.assembly.spec.graph

    def fit(self) -> Fit:
        """Maximise the likelihood.

        Returns
        -------
        Fit
        """
        return Fit(fit_by_default(self.assembly))

    def __repr__(self) -> str:
        return f"Model({str(self.graph)!r})"


def fit(formula: str | TermGraph, data: TableLike, **options: Any) -> Fit:
    """Fit a joint model of several species or traits.

    Parameters
    ----------
    formula
        Long, as in ``"value ~ 0 + trait + latent(0 + trait | site, d=2)"``, or wide, as in
        ``"traits(a, b, c) ~ x + latent(1 | site, d=2)"``. A formula is code: never take one from a stranger.
    data
        A pandas or Polars table, or a dict of columns. It is never changed.
    **options
        - ``family="gaussian"``, ``link``: a name, a statsmodels family, or a dict of those by trait.
        - ``trait="trait"``: the column that names the response in long data.
        - ``unit``, ``unit_obs``, ``cluster``: the groupings that ``level=`` knows by those names.
        - ``dispersion="auto"``: the data decide what traits share; ``"trait"``, ``"shared"``, or None for no sigma.
        - ``missing="raise"``: ``"drop"`` leaves out rows that lack a covariate, a grouping or a place on the tree.
        - ``reml=False``: restricted likelihood, for Gaussian traits.
        - ``weights``: frequencies, Gaussian precisions or binomial trials; a column's name, or a number for each row.
        - ``column_data``: a table of the traits' attributes, for fourth-corner terms.
        - ``penalty="auto"``: None for plain maximum likelihood, a prior sd, or a dict of those by trait.
        - ``integration="auto"``: ``"laplace"``, or ``"aghq"`` for adaptive quadrature.
        - ``lambda_constraint``: by level, a table of loadings in which NaN is free and a number is pinned.
        - ``control``: a `Control`.
        - Any other keyword is an object that the formula uses, such as ``tree=`` or ``mesh=``.

    Returns
    -------
    Fit

    Raises
    ------
    JsdmError
        If the formula, the data or an option cannot be used.
    """
    return Model.from_formula(formula, data, **options).fit()
