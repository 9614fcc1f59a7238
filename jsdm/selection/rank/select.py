"""Choose the number of latent axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jsdm.covariance.structure import most_axes
from jsdm.design.assembly import Assembly
from jsdm.design.identifiability.refusals import is_identified, refuse_unidentified
from jsdm.design.rebuild import given_options, on_rows, rebuild
from jsdm.engine import MAX_QUADRATURE_RANK, quadrature_rank
from jsdm.errors import JsdmError, listing, warn
from jsdm.formula import TermGraph, parse_formula
from jsdm.inputs.frames import TableLike
from jsdm.model import Model
from jsdm.parallel import engine_context, held_warnings, run_many
from jsdm.results.fit import Fit
from jsdm.results.state import FitState
from jsdm.selection.crossval.folds import assign_folds
from jsdm.selection.crossval.heldout import hold_out
from jsdm.selection.crossval.validate import scorable, without
from jsdm.selection.rank.ladder import build_ladder, fit_ladder, with_rank
from jsdm.validation import Seed, check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CRITERIA = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "cv": "Held-out deviance"}
_DEFAULT_TOP = 5
_DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class RankSelection:
    """A model at several ranks.

    Attributes
    ----------
    table
        By rank: `llf`, `df`, `aic`, `aicc`, `bic` and `converged`. With cross-validation also `cv`, which is -2
        times the held-out log-likelihood, and `cv_se`, the standard error over folds of its gap to the lowest.
    rank
        The rank with the lowest criterion, among those that converged.
    fits
        The fit at each rank.
    """

    table: pd.DataFrame
    criterion: str
    rank: int
    fits: dict[int, Fit]

    @property
    def fit(self) -> Fit:
        """The fit at the chosen rank."""
        return self.fits[self.rank]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the criterion against the rank.

        Parameters
        ----------
        ax
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from jsdm.plots.curves import rank_curve

        values = self.table[self.criterion].rename(_CRITERIA[self.criterion])
        errors = self.table.get("cv_se")
        return rank_curve(values, errors, chosen=self.rank, xlabel="Latent axes", ax=ax)

    def __repr__(self) -> str:
        table = self.table.reset_index().to_string(index=False, float_format="{:.2f}".format)
        return f"{_CRITERIA[self.criterion]} chooses d={self.rank}\n{table}"


def select_lv(
    formula: str | TermGraph,
    data: TableLike,
    d: Any = None,
    criterion: str = "bic",
    *,
    level: str | None = None,
    folds: int | str | ArrayLike | None = None,
    by: str | None = None,
    blocks: str | Sequence[str] | None = None,
    seed: Seed = 0,
    n_jobs: int | None = None,
    **options: Any,
) -> RankSelection:
    """Fit a latent term at several ranks, and choose one.

    Each rank is fitted from the default starts and from the rank below, so the objective never worsens as the rank
    rises. Every rank penalises the traits that the highest one does, and has the dispersions that the best one chose.

    Parameters
    ----------
    formula, data, **options
        As for `jsdm.fit`. The latent term's own ``d=`` is ignored.
    d
        The ranks, or the highest of them from 0. Rank 0 keeps the term's Psi, if it has one. By default 0 to 5, or as
        many as the traits can identify.
    criterion
        "bic", with units as the sample size; "aic"; "aicc", with cells as the sample size; or "cv", the joint
        likelihood of held-out folds.
    level
        The latent term, if there are several; see `Fit.extract_Sigma`.
    folds, by, blocks, seed
        For "cv", as in `jsdm.cross_validate`. Under another criterion, they add the held-out scores to the table.
    n_jobs
        Workers; those of ``control=`` by default.

    Returns
    -------
    RankSelection
    """
    check_choice("criterion", criterion, _CRITERIA)
    with held_warnings():  # the highest rank will give them again
        model, number = _at_rank_one(formula, data, level, options)
    control = model.spec.options.control
    ranks = _ranks(d, model, number)
    run = partial(run_many, n_jobs=control.n_jobs if n_jobs is None else n_jobs, progress=control.progress)
    assigned = None
    if criterion == "cv" or any(option is not None for option in (folds, by, blocks)):
        assigned = assign_folds(model, _DEFAULT_FOLDS if folds is None else folds, by, blocks, seed)

    models = _identified(build_ladder(model, model.frame, given_options(model), number, ranks), d is None)
    fits = fit_ladder(models, number, partial(run, what="ranks"))
    ranks = list(models)
    table = _criteria(list(fits.values()), pd.Index(ranks, name="d"))
    if assigned is not None:
        job = partial(_held_out_logliks, model, assigned, number, ranks)
        deviance = -2 * np.array(run(job, assigned.cat.categories, what="folds"))
        if not deviance.any():
            raise JsdmError("No held-out row can be predicted: each fold has levels of its own. Choose other folds.")
        gaps = deviance - deviance[:, [deviance.sum(axis=0).argmin()]]
        table = table.assign(cv=deviance.sum(axis=0), cv_se=gaps.std(axis=0, ddof=1) * np.sqrt(len(gaps)))
    return RankSelection(
        table, criterion, _choose(table, criterion, d is None), {rank: Fit(fit) for rank, fit in fits.items()}
    )


def _at_rank_one(
    formula: str | TermGraph, data: TableLike, level: str | None, options: dict[str, Any]
) -> tuple[Assembly, int]:
    """The model with d=1 in the term to vary, and that term's number."""
    graph = formula if isinstance(formula, TermGraph) else parse_formula(formula)
    latent = [i for i, term in enumerate(graph.terms) if term.mode == "latent"]
    if not latent:
        raise JsdmError("select_lv needs a latent term to vary. Add one, as in latent(1 | site).")
    model = Model.from_formula(with_rank(graph, latent[0], 1) if len(latent) == 1 else graph, data, **options).assembly
    number = model.spec.term_names.find(level, latent, "latent")
    if not model.problem.terms[number].block.structure.rotates:
        raise JsdmError("A lambda_constraint fixes its term's rank. Leave it out, or choose another term with level=.")
    if len(latent) > 1:
        model = rebuild(model, graph=with_rank(graph, number, 1))
    return model, number


def _ranks(d: Any, assembly: Assembly, number: int) -> list[int]:
    if d is None:
        structure = assembly.problem.terms[number].block.structure
        count = min(len(rows) for rows, _ in structure.blocks)
        most = most_axes(count) if structure.unique else count - 1
        if assembly.problem.quadrature_points:
            most = min(most, MAX_QUADRATURE_RANK + 1 - (quadrature_rank(assembly.problem) or 1))
        d = min(max(most, 1), _DEFAULT_TOP)
    ranks = list(range(d + 1)) if isinstance(d, int | np.integer) else list(d) if np.iterable(d) else []
    if not all(isinstance(rank, int | np.integer) and rank >= 0 for rank in ranks) or not any(ranks):
        raise JsdmError(f"d={d!r} must be whole numbers from 0, as in d=range(5), with at least one above 0.")
    return sorted(set(map(int, ranks)))


def _identified(models: dict[int, Assembly], by_default: bool) -> dict[int, Assembly]:
    """The ranks that `jsdm.fit` would accept. If it would accept no axes at all, its error is raised."""
    with engine_context():
        refused = [rank for rank, model in models.items() if rank and not is_identified(model)]
        if len(refused) == np.count_nonzero(list(models)):
            refuse_unidentified(models[refused[0]])
    if refused and not by_default:
        warn(f"The ranks {listing(refused)} are more than the traits can identify, and were left out.")
    return {rank: model for rank, model in models.items() if rank not in refused}


def _criteria(fits: list[FitState], index: pd.Index) -> pd.DataFrame:
    llf = np.array([fit.llf for fit in fits])
    df = np.array([fit.df_model for fit in fits])
    aic = 2 * df - 2 * llf
    spare = fits[-1].nobs - df - 1
    aicc = np.where(spare > 0, aic + 2 * df * (df + 1) / np.maximum(spare, 1), np.inf)
    bic = np.log(fits[-1].n_units) * df - 2 * llf
    converged = [fit.converged for fit in fits]
    return pd.DataFrame({"llf": llf, "df": df, "aic": aic, "aicc": aicc, "bic": bic, "converged": converged}, index)


def _choose(table: pd.DataFrame, criterion: str, by_default: bool) -> int:
    converged = table["converged"]
    if not converged.all():
        fate = " and were passed over" if converged.any() else ""
        warn(f"The ranks {listing(table.index[~converged])} did not converge{fate}. Call check() on them in .fits.")
    rank = int(table[criterion][converged | ~converged.any()].fillna(np.inf).idxmin())
    if by_default and rank == _DEFAULT_TOP:
        warn(f"The highest rank tried, {rank}, is the best. Try more, as with d={2 * rank}.")
    return rank


def _held_out_logliks(model: Assembly, folds: pd.Series, number: int, ranks: list[int], label: object) -> list[float]:
    """One fold's log-likelihood at each rank, all by one method."""
    held = (folds == label).to_numpy()
    with without(label):
        models = build_ladder(model, *on_rows(model, folds.notna().to_numpy() & ~held), number, ranks)
        fits = fit_ladder(models, number, lambda function, jobs: list(map(function, jobs)))
        if failed := [rank for rank, fit in fits.items() if not fit.converged]:
            warn(f"The ranks {listing(failed)} did not converge.")
        top = fits[ranks[-1]]
        rows = scorable(top.assembly, model.frame, held)
        if not len(rows):
            return [0.0] * len(ranks)
        by_quadrature = not top.problem.gaussian and quadrature_rank(top.problem) is not None
        return [hold_out(fit.assembly, model, rows).loglik(fit.x, by_quadrature) for fit in fits.values()]
