"""The command's options, and the library's messages in their words."""

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from jsdm import __version__

TABLES = {"data": "", "environment": "environment-", "column_data": "column-data-", "pedigree": "pedigree-"}
READING: dict[str, dict[str, Any]] = {
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
    "header": {"metavar": "LINE", "type": int, "help": "the line with the column names, counted from 1"},
    "decimal": {"metavar": "MARK", "choices": [".", ","], "help": "the decimal mark, '.' or ','"},
    "sep": {"metavar": "CHAR", "type": lambda text: text.replace("\\t", "\t"), "help": "the separator"},
    "categorical": {"metavar": "COLUMN", "action": "append", "default": [], "help": "a column of categories"},
    "encoding": {"metavar": "NAME", "help": "the encoding, if not UTF-8, UTF-16 or Windows-1252"},
}
_PHRASES = {
    r"read_tree\(path, lengths='grafen'\)": "--lengths grafen",
    r"Read them with jsdm.read_trees, and fit one or each of them": "Save the one to fit in a file of its own",
    r"jsdm.to_long\(\.\.\., fill=(?:np\.)?(\w+)\)": r"--fill \1",
    r"make the column categorical": "name the column in --categorical or --environment-categorical",
    r"site=\['site', 'date'\]": "--site site --site date",
    r", or name the index with rename_axis\('site'\)": "",
    r"species_in_rows=": "--species-in-rows",
    r"\bfill=(?= )": "--fill",
    r", or convert them with pd.to_datetime and its format=": "",
    r"with trait= and value=": "with --trait and as the formula's response",
    r"as in (tree|pedigree)=\1": r"as in --\1 FILE",
    r"Pass it to fit\(\) as (tree|pedigree)=\.\.\.": r"Give it with --\1 FILE.",
    r"'(tree|pedigree)' is not an option, and the formula does not use it": r"The formula does not use --\1",
    r"Call check\(\) on it": "See the summary",
    r"(?<![\w'(-])(site|trait|family|link|missing|weights|penalty)=('[^']*')?": lambda m: (
        f"--{m[1]} {m[2] or ''}".strip()
    ),
}


class _Once(argparse.Action):
    """Store an option's value. Argparse's own action would let a second value replace the first without a word."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if given.setdefault(self.dest, repr(values)) != repr(values):
            parser.error(f"{option_string} is given twice, with different values")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jsdm: error: {message}. See '{self.prog} --help'.\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """The command line. An option that would have no effect without another is an error."""
    parser = make_parser()
    arguments = parser.parse_args(argv)
    needs = {"lengths": "tree", "overwrite": "out"}
    needs |= {f"{table}_{name}": table for table in TABLES if table != "data" for name in READING}
    for option, needed in needs.items():
        value = getattr(arguments, option)
        is_given = value is not None and value is not False and value != []
        if is_given and getattr(arguments, needed) is None:
            parser.error(f"--{option} needs --{needed}".replace("_", "-"))
    return arguments


def make_parser() -> argparse.ArgumentParser:
    """The parser of the command line."""
    parser = _Parser(prog="jsdm", description="Joint species distribution and multivariate trait models.")
    parser.add_argument("--version", action="version", version=f"jsdm {__version__}")
    fit = parser.add_subparsers(dest="command", required=True).add_parser(
        "fit",
        help="fit a model to files",
        usage="jsdm fit FORMULA DATA [--environment FILE] [--tree FILE] [--family NAME] [--out DIR] [options]",
        description="Fit a model and print its summary. A formula is code: run only one that you trust.",
        epilog="example: jsdm fit 'traits(-site) ~ pH + latent(1 | site, d=2)' counts.csv "
        "--environment sites.csv --family nbinom2 --out results",
        allow_abbrev=False,
    )
    fit.add_argument("formula", metavar="FORMULA", help="the model, in single quotes")
    fit.add_argument("data", metavar="DATA", type=Path, help="the responses, wide or long: CSV, TSV or a workbook")
    fit.add_argument("--traceback", action="store_true", help="show where an error arose")

    add = fit.add_argument_group("other files").add_argument
    add("--environment", metavar="FILE", type=Path, help="a table with a row for each site, joined by label")
    add("--column-data", metavar="FILE", type=Path, help="a table of the species' attributes, for a fourth corner")
    add("--tree", metavar="FILE", type=Path, help="a Newick or NEXUS tree, for phylo_ terms")
    add("--lengths", choices=["grafen"], help="replace the tree's branch lengths")
    add("--pedigree", metavar="FILE", type=Path, help="a pedigree, for animal_ terms")

    add = fit.add_argument_group("model").add_argument
    add("--family", metavar="NAME", action="append", help="gaussian by default; repeat TRAIT=NAME to mix families")
    add("--link", metavar="NAME", help="the family's own by default")
    add("--weights", metavar="COLUMN", help="case weights")
    add("--missing", choices=["raise", "drop"], default="raise", help="for rows that lack a covariate or a grouping")
    add("--penalty", metavar="SD", type=penalty, default="auto", help="auto, none, or a prior sd for all traits")
    add("--reml", action="store_true", help="restricted likelihood, for Gaussian traits")

    add = fit.add_argument_group("layout of DATA").add_argument
    add("--site", metavar="COLUMN", action="append", default=[], help="the sites' labels; repeat for several columns")
    add("--trait", metavar="COLUMN", default="trait", help="the column that names the response in long data")
    add("--species-in-rows", action="store_true", default=None, help="DATA is species by sites")
    add("--fill", metavar="NUMBER", type=number, help="the value of blank cells and unlisted records, such as 0")

    note = "Needed only when asked for. For the other tables, write --environment-sheet, --column-data-sep and so on."
    add = fit.add_argument_group("reading DATA", note).add_argument
    for prefix in TABLES.values():
        for name, settings in READING.items():
            hidden: dict[str, Any] = {"help": argparse.SUPPRESS} if prefix else {}
            add(f"--{prefix}{name}", **settings | hidden)

    add = fit.add_argument_group("output").add_argument
    add("--out", metavar="DIR", type=Path, help="a folder for CSV tables and report.html")
    add("--overwrite", action="store_true", help="replace the results that are in DIR")
    return parser


def penalty(text: str) -> str | float | None:
    """The value of ``--penalty``."""
    return None if text.lower() == "none" else text if text == "auto" else float(text)


def number(text: str) -> float:
    """The value of ``--fill``."""
    if math.isinf(value := float(text)):
        raise ValueError(text)
    return value


def reworded(message: str) -> str:
    """A message whose remedy names the command's options in place of the library's keywords."""
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)  # type: ignore[call-overload]
    return message
