"""From a formula and data to a fit, in four stages: parse, assemble, optimise, wrap."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, fields
from inspect import currentframe
from typing import Any

from jsdm.design.build import Assembly, assemble
from jsdm.design.choices.integration import with_integration
from jsdm.design.expressions.scope import Scope
from jsdm.design.identifiability.refusals import refuse_unidentified
from jsdm.design.options import Options
from jsdm.engine.optimise.control import Control
from jsdm.errors import JsdmError, warn
from jsdm.formula import TermGraph, parse_formula
from jsdm.inputs.frames import as_frame, snapshot
from jsdm.parallel import engine_context
from jsdm.results.fit import Fit
from jsdm.results.refit import fit_and_choose

_OPTIONS = [field.name for field in fields(Options)]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A formula checked against its data, ready to fit."""

    assembly: Assembly
    control: Control

    @classmethod
    def from_formula(cls, formula: str | TermGraph, data: Any, **options: Any) -> "Model":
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
        control = options.pop("control", None) or Control()
        if not isinstance(control, Control):
            raise JsdmError(f"control= takes a jsdm.Control, not {type(control).__name__}.")
        settings = Options(**{name: snapshot(options.pop(name)) for name in _OPTIONS if name in options})
        scope = Scope(options, caller_scope())
        with engine_context():
            assembly = with_integration(assemble(graph, as_frame(snapshot(data)), settings, scope))
        scope.close([*_OPTIONS, "control"])
        return cls(assembly, control)

    @property
    def graph(self) -> TermGraph:
        """The parsed formula."""
        return self.assembly.graph

    def fit(self) -> Fit:
        """Maximise the likelihood.

        Returns
        -------
        Fit
        """
        with engine_context():
            refuse_unidentified(self.assembly)
        found = fit_and_choose(self.assembly, self.control)
        if not found.converged:
            warn("The fit did not converge. Call check() on it for the reasons and what to do.")
        return found

    def __repr__(self) -> str:
        return f"Model({str(self.graph)!r})"


def fit(formula: str | TermGraph, data: Any, **options: Any) -> Fit:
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


def caller_scope() -> Mapping[str, Any]:
    """The variables of the nearest caller outside this package."""
    frame = currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "jsdm":
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals) if frame else {}
