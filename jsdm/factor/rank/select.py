"""The choice of the number of factors or components."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, warn
from jsdm.factor.moments import complete_sample
from jsdm.factor.rank.candidates import Candidates, permuted_eigenvalues
from jsdm.factor.rank.result import METRICS, RankChoice
from jsdm.factor.rank.subjects import assign_folds, pool
from jsdm.factor.tables import Numbers
from jsdm.parallel import run_many
from jsdm.validation import check_choice, fraction, refuse_unused, whole_number

_RANKS = range(1, 7)
_FOLDS = 5
_METRIC = "neg_loglik"
_PERMUTATIONS = 100
_ALPHA = 0.05
Choice = tuple[int, pd.DataFrame, dict[str, Any]]


def select_rank(
    data: Any,
    ranks: Iterable[int] = _RANKS,
    model: str = "fa",
    criterion: str = "cv",
    folds: Any = _FOLDS,
    metric: str = _METRIC,
    n_permutations: int = _PERMUTATIONS,
    seed: int = 0,
    *,
    by: str | None = None,
    alpha: float = _ALPHA,
    n_jobs: int = 1,
    progress: bool = True,
) -> RankChoice:
    """Choose the rank of a factor model, or of probabilistic principal components.

    Parameters
    ----------
    data
        One table, or a list or dict with a table for each subject. Rows with gaps are left out, with a warning.
    ranks
        The candidates, which may include 0. Those that the data cannot identify are left out.
    model
        "fa" gives each variable its own noise, and is blind to their units. "ppca" gives all the same noise.
    criterion
        "cv" holds out whole subjects, and takes the lowest rank within one standard error of the best. "parallel"
        counts the eigenvalues above those of shuffled columns. "lrt" takes the lowest rank that the likelihood-ratio
        test does not reject. "bic" takes the lowest BIC.
    folds
        For "cv": their number, or a label for each subject.
    metric
        For "cv": "neg_loglik", or "frobenius": the error in predicting each held-out cell from the other variables.
    n_permutations, seed
        The number of shuffles for "parallel"; and the seed of the shuffles, folds and starts.
    by
        The column of one table that names the subjects. Without it each row is a subject.
    alpha
        The level of "parallel" and "lrt".
    n_jobs, progress
        Workers for the folds, and whether to show a bar once they have run for a few seconds.

    Returns
    -------
    RankChoice
    """
    check_choice("model", model, ("fa", "ppca"))
    check_choice("criterion", criterion, ("cv", "parallel", "lrt", "bic"))
    check_choice("metric", metric, METRICS)
    seed = whole_number("seed", seed, 0)
    alpha = fraction("alpha", alpha)
    refuse_unused(
        f"criterion={criterion!r}",
        folds=criterion != "cv" and not np.array_equal(folds, _FOLDS),
        metric=criterion != "cv" and metric != _METRIC,
        n_permutations=criterion != "parallel" and n_permutations != _PERMUTATIONS,
        alpha=criterion not in ("parallel", "lrt") and alpha != _ALPHA,
    )
    wanted = sorted({whole_number("ranks", rank, 0) for rank in ranks}) if isinstance(ranks, Iterable) else []
    if len(wanted) < 2:
        raise JsdmError(f"ranks={ranks!r} leaves nothing to choose. Give at least two, as in ranks=range(1, 7).")
    subjects = pool(data, by)
    whole = Candidates(complete_sample(subjects.table), model)
    if criterion == "parallel":
        rank, table, details = _parallel(whole, wanted, whole_number("n_permutations", n_permutations), alpha, seed)
    else:
        dealt = assign_folds(subjects, folds, seed) if criterion == "cv" else None
        most = whole.most
        if dealt is not None:
            most = min(most, whole.rows - dealt[subjects.subject].value_counts().max() - 2)
        table = whole.in_sample(_identified(wanted, most, quietly=ranks is _RANKS), seed)
        if dealt is None:
            rank = _tested(table, alpha) if criterion == "lrt" else int(table["bic"].idxmin())
            details = {}
        else:
            fold = dealt[subjects.subject].to_numpy()
            labels = list(dealt.groupby(dealt).groups)
            score = partial(_fold_errors, subjects.table, fold, model, list(table.index), metric, seed)
            errors = run_many(score, labels, n_jobs, progress, "folds")
            rank, table, details = _validated(pd.DataFrame(dict(zip(labels, errors)), table.index), table["vaf"])
            details["folds"] = dealt.set_axis(subjects.names[dealt.index])
        if rank == wanted[-1] < most:
            unequal = " 'ppca' also chooses too many if the variables differ in noise; 'fa' does not." * (model != "fa")
            warn(f"The highest candidate, {rank}, was chosen, so a higher one may be better. Extend ranks=.{unequal}")
    counts = {"n_obs": whole.rows, "n_dropped": subjects.given - whole.rows, "n_subjects": len(set(subjects.subject))}
    return RankChoice(rank, table, counts | details, model, criterion, metric)


def _identified(ranks: list[int], most: int, quietly: bool) -> list[int]:
    limit = f"These rows and variables identify no rank above {max(most, 0)}"
    if ranks[0] > most:
        raise JsdmError(f"{limit}. Give ranks= from 0, or use criterion='parallel'.")
    if ranks[-1] > most and (not quietly or ranks[0] == most):
        warn(f"{limit}, so higher ones were left out.")
    return [rank for rank in ranks if rank <= most]


def _fold_errors(
    table: Numbers, fold: Array, model: str, ranks: list[int], metric: str, seed: int, label: Any
) -> list[float]:
    training = Candidates(complete_sample(table.take(fold != label), where=f" outside fold {label}"), model)
    return [training.held_out(table.values[fold == label], rank, metric, seed) for rank in ranks]


def _validated(errors: pd.DataFrame, vaf: pd.Series) -> Choice:
    mean = errors.mean(axis=1)
    se = errors.sem(axis=1)
    best = int(mean.idxmin())
    table = pd.DataFrame({"cv_mean": mean, "cv_se": se, "vaf": vaf})
    details = {"fold_errors": errors.rename_axis(columns="fold"), "rank_at_minimum": best}
    return int((mean <= mean[best] + se[best]).idxmax()), table, details


def _tested(table: pd.DataFrame, alpha: float) -> int:
    if table["statistic"].isna().any():
        raise JsdmError("The test needs more rows than variables, and no variable that others give exactly. Use 'cv'.")
    # A model with no degrees of freedom has no p-value, and cannot be rejected.
    standing = table.index[~(table["pvalue"] < alpha)]
    if standing.empty:
        warn(f"The test rejects every candidate, so the highest, {table.index[-1]}, was chosen.")
    return int(table.index[-1] if standing.empty else standing[0])


def _parallel(whole: Candidates, ranks: list[int], count: int, alpha: float, seed: int) -> Choice:
    observed, shuffled = permuted_eigenvalues(whole, count, seed)
    threshold = np.quantile(shuffled, 1 - alpha, axis=0)
    index = pd.RangeIndex(1, len(observed) + 1, name="rank")
    table = pd.DataFrame({"eigenvalue": observed, "threshold": threshold, "above": observed > threshold}, index)
    above = int(table["above"].cumprod().sum())
    rank = min(ranks, key=lambda candidate: abs(candidate - above))
    if rank != above:
        warn(f"Parallel analysis finds {above} components, but the nearest of ranks= is {rank}. Extend them.")
    details = {"permuted_eigenvalues": pd.DataFrame(shuffled, columns=index), "n_above": above}
    return rank, table.assign(vaf=observed.cumsum() / observed.sum()), details
