"""Cross-validation."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.design.rebuild import on_rows, rebuild
from jsdm.engine import log_density, presence
from jsdm.errors import JsdmError, blaming, listing, warn
from jsdm.inputs.labels import label_text, match_labels
from jsdm.parallel import run_many
from jsdm.results.fit import Fit, state_of
from jsdm.results.prediction.cells import cell_index, gather, response_mean, training_series
from jsdm.results.refit import fit_by_default
from jsdm.results.state import FitState
from jsdm.selection.crossval.folds import assign_folds, describe_folds
from jsdm.selection.crossval.heldout import HeldOut, hold_out, predictable
from jsdm.selection.crossval.scores import SCORES, average, trait_scores
from jsdm.validation import Seed

if TYPE_CHECKING:
    from jsdm.summaries import Summary

_LISTED_TRAITS = 12


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """How well a model predicts data that it has not seen.

    Attributes
    ----------
    overall
        For marginal and conditional predictions, the mean `log_score` of a cell, and the traits' mean of each other
        score.
    marginal, conditional
        By trait: `auc` and `tjur_r2` for whether the response is not zero; `rmse`; `log_score`, the mean log
        predictive density; and the number of `cells`. `conditional` is None if it was not computed.
    predictions
        By cell: its `fold`, `observed` response and `weight`; then, for each kind of prediction, its mean, its
        probability of not being zero and its log-density.
    folds
        The fold of each row of the data. Pass it as ``folds=`` to score another model on the same split.
    held_out
        What a fold holds, in words.
    """

    overall: pd.DataFrame
    marginal: pd.DataFrame
    conditional: pd.DataFrame | None
    predictions: pd.DataFrame
    folds: pd.Series
    held_out: str

    def summary(self, full: bool = False) -> "Summary":
        """The scores at a glance.

        Parameters
        ----------
        full
            List the traits even if they are many.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from jsdm.summaries import Summary

        tables = {"Overall": self.overall}
        notes = ["Higher is better, except for rmse."]
        if full or len(self.marginal) <= _LISTED_TRAITS:
            tables |= {f"By trait, {kind}": getattr(self, kind)[SCORES] for kind in self.overall.index}
        else:
            notes.append("Each trait's scores are in .marginal and .conditional.")
        scored = self.predictions["marginal_log_score"].notna()
        if unscored := int((self.predictions["observed"].notna() & ~scored).sum()):
            notes.append(
                f"{unscored:,} cells have no log score: in their training rows the trait never varied, or their class "
                "or combination of levels never occurred."
            )
        facts = {"Folds": self.folds.nunique(), "Held out": self.held_out, "Traits": len(self.marginal)}
        facts["Cells scored"] = f"{scored.sum():,}"
        return Summary("Cross-validation", facts, {k: v.dropna(axis=1, how="all") for k, v in tables.items()}, notes)

    def __repr__(self) -> str:
        return self.summary().as_text()


def cross_validate(
    fit: Fit,
    folds: int | str | ArrayLike = 5,
    *,
    by: str | None = None,
    blocks: str | Sequence[str] | None = None,
    conditional: Any = True,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Refit a model without each fold in turn, and score its predictions of that fold.

    Each refit learns its scaling, spline knots, penalised set and starting values from its own training rows alone.
    It keeps the fit's tree, mesh or clock, which say only where levels lie.

    Parameters
    ----------
    fit
        A result of `jsdm.fit`.
    folds
        A number of folds, into which whole units are dealt at random; a column, each of whose values is a fold; or a
        fold for each row of the data.
    by
        A column whose groups are dealt whole, in place of units.
    blocks
        Columns of coordinates, or one of times. The folds are then compact blocks that hold equally many units.
    conditional
        True also predicts each held-out trait given the other traits in its fold, and False does not. A dict from
        traits to groups hides each group together; traits that it leaves out are groups of their own.
    seed
        Seeds the deal.
    n_jobs
        Workers; those of the fit's `Control` by default.

    Returns
    -------
    CrossValidation
    """
    if not isinstance(fit, Fit):
        raise JsdmError(f"cross_validate takes a result of jsdm.fit, not {type(fit).__name__}.")
    state = state_of(fit)
    assembly = state.assembly
    traits = state.assembly.training.traits
    assigned = assign_folds(assembly, folds, by, blocks, seed)
    groups = _groups(traits, conditional)
    kinds = ["marginal", "conditional"][: 1 if groups is None else 2]
    names = ["observed", *(kind + part for kind in kinds for part in ("", "_presence", "_log_score"))]
    job = partial(_run_fold, assembly, assigned, groups)
    workers = state.control.n_jobs
    done = run_many(
        job, assigned.cat.categories, workers if n_jobs is None else n_jobs, state.control.progress, "folds"
    )

    width = len(traits) if assembly.spec.graph.wide else 1
    values = np.full((len(names), len(assigned), width), np.nan)
    for rows, found in done:
        values[:, rows] = found.reshape(len(names), -1, width)
    weights = training_series(state, np.broadcast_to(state.problem.weights, state.problem.y.shape), "weight", 1.0)
    columns = {"fold": assigned.array.repeat(width), "weight": weights.fillna(0.0).to_numpy()}
    columns |= dict(zip(names, values.reshape(len(names), -1)))
    cells = pd.DataFrame(columns, cell_index(state, assembly.frame, assembly.spec.graph.wide))
    trait = np.resize(assembly.spec.traits.get_indexer(traits)[assembly.training.trait], len(cells))
    zeros = np.concatenate([some if family.can_be_absent else some[:0] for family, some in state.problem.families])
    cells.loc[~np.isin(trait, zeros), [f"{kind}_presence" for kind in kinds]] = np.nan
    cells.loc[trait < 0, names] = np.nan
    if cells["marginal_log_score"].isna().all():
        raise JsdmError(
            "No held-out cell can be predicted, since each fold has traits or levels of a factor that the others lack. "
            "Choose other folds, or make that factor a random term."
        )

    tables = {kind: trait_scores(cells, kind, trait, state.traits) for kind in kinds}
    overall = pd.DataFrame({kind: table[SCORES].mean() for kind, table in tables.items()}).T
    overall["log_score"] = [average(*cells[[f"{kind}_log_score", "weight"]].to_numpy().T) for kind in kinds]
    held_out = describe_folds(assembly, folds, by, blocks)
    return CrossValidation(overall, tables["marginal"], tables.get("conditional"), cells, assigned, held_out)


def without(label: object) -> AbstractContextManager[None]:
    """Say which fold an error came from."""
    return blaming(f"With fold {label_text(label)!r} held out")


def scorable(refit: Assembly, frame: pd.DataFrame, held: Array) -> Array:
    """The positions of those held-out rows that a refit can predict, after a warning about any others."""
    rows = np.flatnonzero(held)
    known = predictable(refit, frame.iloc[rows])
    if not known.all():
        warn(
            "Held-out rows with a trait or a level of a factor that the training rows lack are not scored: "
            f"{listing(frame.index[rows[~known]])}."
        )
    return rows[known]


def _groups(traits: pd.Index, conditional: Any) -> pd.Series | None:
    """A number for each trait, the same for those that are hidden together."""
    group = np.arange(len(traits))
    if isinstance(conditional, Mapping | pd.Series):
        named = dict(conditional)
        codes = pd.factorize(pd.Series(list(named.values())))[0]
        group[match_labels(named, traits, "the keys of conditional=", "the traits")] = len(traits) + 1 + codes
    elif not isinstance(conditional, bool | np.bool_):
        raise JsdmError(f"conditional={conditional!r} must be True, False, or a dict from traits to groups.")
    elif not conditional:
        return None
    return pd.Series(group, traits) if len(traits) > 1 else None


def _run_fold(assembly: Assembly, folds: pd.Series, groups: pd.Series | None, label: object) -> tuple[Array, Array]:
    """The rows that were predicted, and the columns of `CrossValidation.predictions` over their cells."""
    held = (folds == label).to_numpy()
    with without(label):
        frame, options = on_rows(assembly, folds.notna().to_numpy() & ~held)
        refit = fit_by_default(rebuild(assembly, frame=frame, options=options))
        rows = scorable(refit.assembly, assembly.frame, held)
        if not len(rows):
            return rows, np.empty(0)
        out = hold_out(refit.assembly, assembly, rows)
        moments = [out.forecast(refit.x, np.zeros(out.rows.traits, bool))]
        if groups is not None:
            group = groups[refit.spec.traits].to_numpy()
            moments.append(_given_others(out, refit.x, group) if refit.problem.terms else moments[0])
    return rows, np.array([out.values.ravel(), *(part for pair in moments for part in _predict(refit, out, *pair))])


def _given_others(out: HeldOut, x: Array, group: Array) -> tuple[Array, Array]:
    mean, variance = np.empty((2, *out.rows.y.shape))
    for hidden in (group == number for number in np.unique(group)):
        mean[hidden], variance[hidden] = (part[hidden] for part in out.forecast(x, ~hidden))
    return mean, variance


def _predict(refit: FitState, out: HeldOut, eta: Array, variance: Array) -> list[Array]:
    rows = out.rows
    phi = refit.layout.phi(refit.x)
    mean = gather(refit, response_mean(refit, rows, eta, variance), out.placement, out.trait)
    present = out.placement.gather(presence(rows, phi, eta, variance))
    density = np.where(rows.observed, log_density(rows, phi, eta, variance), np.nan)
    return [mean, np.where(np.isnan(present), np.abs(np.sign(mean)), present), out.placement.gather(density)]
