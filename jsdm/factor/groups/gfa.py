"""Group factor analysis."""

from dataclasses import replace
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import warn
from jsdm.factor.groups.data import joined, read_groups
from jsdm.factor.groups.result import GroupFactors
from jsdm.factor.groups.search import Ascent
from jsdm.factor.groups.variational import Grouped
from jsdm.factor.moments import complete_sample
from jsdm.factor.tables import complete_rows, layout_of
from jsdm.parallel import engine_context
from jsdm.validation import check_choice, fraction, whole_number

_UNLIKE = 30.0  # standard deviations that differ by more than this are taken to be in different units


def gfa(
    groups: Any,
    n_factors: int = 10,
    seed: int = 0,
    *,
    scale: bool | None = None,
    n_init: int = 1,
    tolerance: float = 1e-4,
    max_iterations: int = 5000,
    progress: bool = True,
) -> GroupFactors:
    """Find the factors behind several groups of variables, how many there are, and which groups each involves.

    Parameters
    ----------
    groups
        A dict with a table for each group, with samples in rows. Rows are matched by index, or by position in arrays.
        Rows with gaps are left out, with a warning.
    n_factors
        The most factors. Those that the data do not support are removed.
    seed, n_init
        The seed and the number of the starts.
    scale
        Whether to standardise the variables, since those of a group share a prior. None does so in a group whose
        standard deviations differ more than thirtyfold. Results are in the original units either way.
    tolerance, max_iterations
        Stop once a sweep of updates raises the bound by less than this, or after this many.
    progress
        Whether to show a bar once the fit has run for a few seconds.

    Returns
    -------
    GroupFactors
    """
    from tqdm import tqdm

    wanted = whole_number("n_factors", n_factors)
    seed = whole_number("seed", seed, 0)
    seeds = np.random.SeedSequence(seed).spawn(whole_number("n_init", n_init))
    tolerance = fraction("tolerance", tolerance)
    sweeps = whole_number("max_iterations", max_iterations)
    check_choice("scale", scale, (None, True, False))
    tables = read_groups(groups)
    table = joined(tables)
    flat = replace(table, columns=table.columns.map("{0[1]} of {0[0]}".format))  # as messages name them
    used = complete_rows(flat, "transform() still scores them.")
    sample = complete_sample(flat if used.all() else flat.take(used))
    sizes = np.array([len(part.columns) for part in tables.values()])
    unit = np.concatenate([_unit(sd, scale) for sd in np.split(sample.sd, np.cumsum(sizes)[:-1])])
    values = sample.table.values  # a copy, made by joining
    values -= sample.mean
    values /= unit
    scatter = None if sample.scatter is None else sample.scatter / np.outer(unit, unit)
    data = Grouped(values, sizes, scatter)
    ceiling = min(len(values) - 1, len(unit))
    with engine_context(), tqdm(desc="gfa", unit=" sweeps", leave=False, disable=not progress, delay=3) as bar:
        starts = (Ascent(data, min(wanted, ceiling), start, bar.update).run(tolerance, sweeps) for start in seeds)
        best = max(starts, key=lambda ascent: ascent.posterior.bound)
    if not best.converged:
        warn(f"The bound was still rising after {sweeps} sweeps. Raise max_iterations.")
    elif best.posterior.factors == wanted < ceiling:
        warn(f"All {wanted} factors were kept, so the data may hold more. Raise n_factors.")
    layouts = {name: layout_of(part) for name, part in tables.items()}
    kept = replace(sample, table=layout_of(table), all_rows=table.rows, used=used, scatter=None)
    return GroupFactors.of(best, layouts, kept, unit, sample.table)


def _unit(sd: Array, scale: bool | None) -> Array:
    """What a group's variables are divided by. One number for all changes only how vague the priors are."""
    if sd.max() > _UNLIKE * sd.min() if scale is None else scale:
        return sd
    return np.full(len(sd), np.sqrt(np.mean(sd**2)))
