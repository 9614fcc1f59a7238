"""From a community table and a table of sites to one table, joined by label and never by position."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jsdm.errors import JsdmError, listing, warn
from jsdm.inputs.frames import DATES, as_frame, labelled, series_numbers
from jsdm.inputs.labels import fold_labels, is_species_heading, is_total, label_text, match_labels
from jsdm.inputs.tables.sites import join, site_labels, with_column, with_labels, with_row_numbers
from jsdm.validation import check_choice

# What BIOM, QIIME and MetaPhlAn write beside the samples of a table with species in rows.
_ANNOTATION = re.compile(r"taxonomy|taxon|lineage|consensus ?lineage|(ncbi_tax|clade_tax)_?id", re.IGNORECASE)


def to_long(
    community: Any,
    environment: Any = None,
    *,
    site: str | Sequence[str] | None = None,
    trait: str = "trait",
    value: str = "value",
    species_in_rows: bool | None = None,
    fill: float | None = None,
) -> pd.DataFrame:
    """Make a long table, with one row for each site and species, and join the sites' environment to it.

    Parameters
    ----------
    community
        A table of sites by species, or a long list of records with the columns named by `trait` and `value`.
    environment
        A table with one row for each site. It is joined by label; its order does not matter.
    site
        The column that labels the sites, or several, such as a plot and a year. By default it is the column that
        the two tables share, or else a labelled index or the first column.
    trait, value
        The columns for the species' names and for the responses.
    species_in_rows
        Whether `community` is species by sites. By default it is if its column names are the environment's sites,
        or if its first column is called something like ``species``, ``taxon`` or ``OTU``.
    fill
        The value for blank cells, and for pairs of site and species that a list of records leaves out: 0 where only
        presences were written down. By default they are missing.

    Returns
    -------
    pandas.DataFrame
        The site's labels, `trait`, `value` and then the other columns.
    """
    table = as_frame(community, "community table")
    sites = None if environment is None else as_frame(environment, "environment")
    keys = [] if site is None else np.ravel(site).tolist()
    _check_options(keys, trait, value, species_in_rows, fill)
    if value in table.columns:
        if trait not in table.columns:
            raise JsdmError(
                f"The community table has the column {value!r} of a list of records, but no column {trait!r}. "
                "Name its columns with trait= and value=."
            )
        if species_in_rows:
            raise JsdmError("The community table is a list of records, so species_in_rows= does not apply to it.")
        table, keys = with_labels(table, sites, keys, "community table", (trait, value))
        long = table if fill is None else _complete(table, sites, keys, trait, value, fill)
    else:
        table, keys = sites_in_rows(table, sites, keys, species_in_rows)
        site_labels(table, keys, "community table")  # so that a gap is reported by its row in this table
        long = _stack(table, keys, trait, value, fill)
    return long if sites is None else join(long, sites, keys)


def _check_options(keys: list[str], trait: str, value: str, species_in_rows: bool | None, fill: float | None) -> None:
    names = [*keys, trait, value]
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise JsdmError(f"site=, trait= and value= must name different columns, not {listing(names)}.")
    check_choice("species_in_rows", species_in_rows, (None, True, False))
    if fill is not None and not (isinstance(fill, Real) and not np.isinf(float(fill))):
        raise JsdmError(f"fill= takes a finite number, such as 0, or NaN, not {fill!r}.")


def sites_in_rows(
    table: pd.DataFrame, sites: pd.DataFrame | None, keys: list[str], species_in_rows: bool | None
) -> tuple[pd.DataFrame, list[str]]:
    """A community table with a row for each site, and the columns that label those."""
    if table.empty:
        raise JsdmError("The community table is empty. Check the file, and any filter applied to it.")
    if species_in_rows is None:
        species_in_rows = not set(keys) & set(table.columns) and has_species_in_rows(table, sites, keys)
    if not species_in_rows:
        return with_labels(table, sites, keys, "community table")
    species, cells = (table.index, table) if labelled(table) else (table.iloc[:, 0], table.iloc[:, 1:])
    if species.hasnans or len(keys) > 1:
        raise JsdmError("With species in rows, every row needs a species' name, and site= takes a single name.")
    if annotations := [name for name in cells.columns if _ANNOTATION.fullmatch(name)]:
        warn(f"Left out {listing(annotations)} of the community table, as describing the species and not a site.")
        cells = cells.drop(columns=annotations)
    names = [label_text(name) for name in species]
    turned = as_frame(pd.DataFrame(_numbers(cells).T, columns=names), "community table, once turned,")
    key = keys[0] if keys else "site" if sites is None else with_labels(sites, None, [], "environment")[1][0]
    return with_column(turned, key, cells.columns), [key]


def has_species_in_rows(table: pd.DataFrame, sites: pd.DataFrame | None, keys: list[str]) -> bool:
    """Whether a table's heading, or the sites' labels among its column names, show it to be species by sites."""
    heading = table.index.name if labelled(table) else table.columns[0]
    if sites is None:
        return is_species_heading(heading)
    sites, own = with_labels(sites, table, keys, "environment")
    known = set(fold_labels(sites[own[0]]))
    down = table.index if labelled(table) else table.iloc[:, 0]
    across = set(fold_labels(table.columns))
    if is_species_heading(heading):
        return bool(known & across)
    return len(known & across) > len(known.intersection(fold_labels(down))) and own[0] not in table.columns


def _numbers(cells: pd.DataFrame) -> Any:
    if totals := [name for name in cells.columns if is_total(name)]:
        raise JsdmError(f"The community table has a column named {listing(totals)}. Drop it, or rename it.")
    for name, column in cells.items():
        if column.dtype.kind not in "iufb" and pd.api.types.infer_dtype(column) in DATES:
            raise JsdmError(f"Column {name!r} holds dates, and not responses.")
    if cells.empty:
        raise JsdmError("The community table has labels, but no responses.")
    return np.array([series_numbers(column, name) for name, column in cells.items()]).T


def _stack(table: pd.DataFrame, keys: list[str], trait: str, value: str, fill: float | None) -> pd.DataFrame:
    cells = table.drop(columns=keys)
    try:
        values = _numbers(cells).ravel()
    except JsdmError as error:
        raise JsdmError(
            f"{error} A column that is not a species belongs in site= or in the environment; "
            "for a long table, name its columns with trait= and value=."
        ) from None
    rows, species = np.divmod(np.arange(values.size), cells.shape[1])
    stacked = {
        trait: pd.Categorical.from_codes(species, cells.columns),
        value: values if fill is None else np.where(np.isnan(values), fill, values),
    }
    return as_frame(pd.concat([table[keys].iloc[rows].reset_index(drop=True), pd.DataFrame(stacked)], axis=1))


def _complete(
    records: pd.DataFrame, sites: pd.DataFrame | None, keys: list[str], trait: str, value: str, fill: float
) -> pd.DataFrame:
    """A list of records with a row for every site and species."""
    site, labels = site_labels(records, keys, "community table")
    species, names = site_labels(records, [trait], "community table")
    if (twice := pd.Index(site * len(names) + species).duplicated()).any():
        raise JsdmError(
            f"{names[species[twice.argmax()]]!r} is recorded twice at {labels[site[twice.argmax()]]!r}. Sum the "
            "records, or add the column that tells the visits apart, as in site=['site', 'date']."
        )
    firsts = [np.unique(codes, return_index=True)[1] for codes in (site, species)]
    parts: list[dict[str, Any]] = [{}, {}]
    for name, column in records.drop(columns=value).items():
        # A cell that holds a list or a dict can be compared only by its text.
        codes = pd.factorize(column.map(repr) if column.dtype == object else column)[0]
        fits = [(codes == codes[first][by]).all() for first, by in zip(firsts, (site, species))]
        if not any(fits):
            raise JsdmError(f"{name!r} varies within sites and species, so absences have no value for it. Drop it.")
        side = int(name == trait or not fits[0])
        parts[side][name] = column.iloc[firsts[side]].reset_index(drop=True)
    by_site, by_species = map(pd.DataFrame, parts)
    if sites is not None:
        by_site = _with_empty_sites(by_site, sites, keys, labels)
    values = np.full((len(by_site), len(names)), float(fill))
    found = series_numbers(records[value], value)
    values[site, species] = np.where(np.isnan(found), fill, found)
    long = by_site.merge(by_species, how="cross").assign(**{value: values.ravel()})
    return long[list(dict.fromkeys([*keys, trait, value, *records.columns]))]


def _with_empty_sites(by_site: pd.DataFrame, sites: pd.DataFrame, keys: list[str], labels: list[str]) -> pd.DataFrame:
    """A site at which nothing was found is in the environment, but in no record."""
    sites = with_row_numbers(sites, by_site[keys])
    sites, own = with_labels(sites, by_site[keys], [], "environment")
    if len(own) != len(keys):
        return by_site
    own = keys if set(own) == set(keys) else own
    codes, known = site_labels(sites, own, "environment")
    empty = ~np.isin(codes, match_labels(labels, known, "the sites", "the environment"))
    if not empty.any():
        return by_site
    warn(
        f"Filled every species at {empty.sum()} sites of the environment that have no record: "
        f"{listing(known[code] for code in codes[empty])}. If they were not surveyed, take them out of it."
    )
    return pd.concat([by_site, sites.loc[empty, own].set_axis(keys, axis=1)], ignore_index=True)
