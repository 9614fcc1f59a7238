"""The model that a user's call would give with some of its arguments changed; see `Fit.update`."""

from collections import ChainMap
from collections.abc import Mapping

import numpy as np

from jsdm.design.assembly import Assembly
from jsdm.design.build import assemble
from jsdm.design.expressions.scope import Scope, caller_scope
from jsdm.design.options import OPTION_NAMES, split_keywords
from jsdm.design.random.meta_v import SamplingOrigin
from jsdm.design.rebuild import given_options
from jsdm.errors import JsdmError
from jsdm.formula.graph import TermGraph
from jsdm.formula.revise import Revision, revise
from jsdm.inputs.frames import as_frame, snapshot
from jsdm.parallel import engine_context


def updated(assembly: Assembly, formula: str | TermGraph | None, data: object, keywords: dict[str, object]) -> Assembly:
    """Assemble the changed call. Keyword objects stay until they are replaced, or withdrawn with None."""
    if not isinstance(formula, str | TermGraph | None):
        raise JsdmError(f"formula= takes text, not {type(formula).__name__}. To change the table alone, write data=.")
    revision = revise(assembly.spec.graph, ". ~ ." if formula is None else str(formula))
    options, objects = split_keywords(keywords, given_options(assembly))
    if formula is not None and "lambda_constraint" not in keywords:
        _refuse_held_axes(options.lambda_constraint)
    if data is not None and "weights" not in keywords and not isinstance(options.weights, str | None):
        raise JsdmError("The fit's weights were given for the rows of its own data. Pass weights= for the new table.")

    old = assembly.spec.evaluate.scope
    kept = {name: value for name, value in old.used.items() if name not in objects}
    matrix = revision.graph.known_variance
    if data is not None and matrix is not None and isinstance(kept.get(matrix.text), SamplingOrigin):
        raise JsdmError(f"{matrix} was given for the rows of the fit's own data. Pass {matrix}= for the new table.")
    added = {name: value for name, value in objects.items() if value is not None or name not in old.used}
    passed = {name: value for name, value in kept.items() if name in old.passed}
    variables = _variables({name: value for name, value in kept.items() if name not in passed}, revision)

    scope = Scope(passed | added, variables)
    frame = assembly.frame if data is None else as_frame(snapshot(data))
    with engine_context():
        changed = assemble(revision.graph, frame, options, scope)
    scope.used = passed | scope.used  # an object that only a removed term used may be wanted again
    scope.close(OPTION_NAMES)
    return changed


def _variables(remembered: dict[str, object], revision: Revision) -> Mapping[str, object]:
    """The caller's variables: as they were for the terms that are kept, and as they are now for those written anew."""
    caller = caller_scope()
    rewritten = revision.written & remembered.keys() & caller.keys()
    for name in sorted(rewritten & revision.carried):
        then = remembered[name]
        now = caller[name]
        plain = isinstance(then, int | float | str | np.number) and type(then) is type(now)
        if not (then is now or (plain and then == now)):
            raise JsdmError(
                f"{name} may have changed since the fit, whose terms use it too. Pass {name}= to say which."
            )
    return ChainMap({name: value for name, value in remembered.items() if name not in rewritten}, dict(caller))


def _refuse_held_axes(constraint: object) -> None:
    """The fit at rank 0 of `select_lv` may be a latent term whose loadings are all pinned at zero."""
    tables = constraint.values() if isinstance(constraint, Mapping) else ()
    if any(isinstance(table, np.ndarray) and not table.any() for table in tables):
        raise JsdmError(
            "This fit holds all the loadings of a term at zero, and a new formula would inherit that. "
            "Pass lambda_constraint=None, or update the fit at another rank."
        )
