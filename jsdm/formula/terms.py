"""Syntax tree to term graph: the response, offsets and covariance terms are split from the fixed effects."""

from jsdm.errors import listing, suggestion
from jsdm.formula.algebra import MAX_FACTORS, expand, summands
from jsdm.formula.graph import CovarianceTerm, TermGraph, TermSum
from jsdm.formula.parser import parse
from jsdm.formula.syntax import Node

SOURCE_OPTIONS = {
    "": (),
    "phylo": ("tree", "vcv", "A", "Ainv", "rho"),
    "animal": ("pedigree", "A", "Ainv", "rho"),
    "kernel": ("K", "rho"),
    "spatial": ("mesh", "coords", "rho"),
    "temporal": ("time", "structure", "rho"),
}
MODE_OPTIONS = {"indep": ("common",), "dep": (), "latent": ("d", "unique", "common", "lv"), "coef": ()}
_SPELLINGS = {"indep": "indep", "scalar": "indep", "unique": "indep", "dep": "dep", "latent": "latent"}
KEYWORDS = {
    "_".join(filter(None, (source, spelling))): (source, mode)
    for source in SOURCE_OPTIONS
    for spelling, mode in _SPELLINGS.items()
} | {f"{source or 'column'}_coef": (source, "coef") for source in ("", "phylo", "animal", "kernel")}


def parse_formula(formula: str) -> TermGraph:
    """Turn a formula into its term graph.

    Parameters
    ----------
    formula
        Such as ``"value ~ 0 + trait + latent(0 + trait | site, d=2)"``.

    Returns
    -------
    TermGraph
        Printing it gives a formula that parses back to the same graph.
    """
    tree = parse(formula)
    if not tree.has_operator("~") or len(tree.children) != 2:
        raise tree.error("A formula has a response, one '~' and the terms, as in 'y ~ x'.")
    response, right = tree.children
    if right.has_operator("|", "||"):
        raise right.error("Put a bar inside parentheses, as in (1 | site).")
    fixed = []
    offsets = []
    terms = []
    known = None
    for added, node in summands(right):
        if not (added and is_special(node)):
            fixed.append((added, node))
        elif node.is_call("offset"):
            offsets.append(_only_argument(node))
        elif node.is_call("meta_V"):
            if known is not None:
                raise node.error("meta_V can appear only once. Add the two covariances together.")
            known = _only_argument(node, "V")
        else:
            terms += _covariance_terms(node)
    return TermGraph(response, expand(fixed, is_special), tuple(dict.fromkeys(offsets)), tuple(terms), known)


def is_special(node: Node) -> bool:
    """Whether a summand is a covariance term, an offset or a known variance, rather than a fixed effect."""
    if node.kind == "group":
        return node.children[0].has_operator("|", "||")
    if node.kind == "call" and node.text not in KEYWORDS and node.children and _is_bar_term(node):
        raise node.error(f"There is no term {node.text!r}. {suggestion(node.text, KEYWORDS)}")
    return node.is_call("offset", "meta_V", *KEYWORDS)


def _is_bar_term(call: Node) -> bool:
    """Whether an unknown call looks like a covariance term, and not like a function of a logical 'or'."""
    prefixed = call.text.partition("_")[0] in SOURCE_OPTIONS and "_" in call.text[1:]
    first = call.children[0]
    return prefixed or (first.has_operator("|", "||") and call.text not in ("I", "C", "factor", "ifelse", "as.numeric"))


def _only_argument(call: Node, keyword: str = "") -> Node:
    if len(call.children) != 1 or set(call.keywords) - {keyword}:
        raise call.error(f"{call.text}() takes one argument.")
    return call.keywords.get(keyword, call.children[0])


def _covariance_terms(node: Node) -> list[CovarianceTerm]:
    source, mode = KEYWORDS[node.text] if node.kind == "call" else ("", "")
    arguments = list(node.arguments)
    options = node.keywords
    if source == "kernel" and len(arguments) == 2 and "K" not in options:
        options["K"] = arguments.pop()
    if len(arguments) != 1:
        raise [node, *arguments][-1].error(
            f"{node.text}() takes one 'design | grouping'; its other arguments need names."
        )
    allowed = (*SOURCE_OPTIONS[source], *MODE_OPTIONS.get(mode, ()), "name")
    for child in node.children:
        if child.kind == "keyword" and child.text not in allowed:
            raise child.error(f"{node.text}() has no argument {child.text!r}. It takes {listing(allowed, 12)}.")
    if node.text.endswith("scalar"):
        always = Node("constant", "True")
        if options.setdefault("common", always) != always:
            raise options["common"].error(f"{node.text}() always has common=True. Write indep for a variance each.")

    (bar,) = arguments
    design = TermSum(True)
    grouping = bar
    correlated = True
    if bar.has_operator("|", "||"):
        if len(bar.children) > 2:
            raise bar.children[2].error("A term has only one bar. Write a:b or a/b for nested groupings.")
        design = _design(bar.children[0])
        grouping = bar.children[1]
        correlated = bar.operators[0] == "|"
    lv_covariates = None
    if (lv := options.pop("lv", None)) is not None and str(lv) != "None":
        if not (lv.kind == "prefix" and lv.text == "~"):
            raise lv.error("lv takes a one-sided formula, as in lv=~x.")
        lv_covariates = TermSum(True, _design(lv.children[0]).products)
        if not lv_covariates.factors:
            raise lv.error("lv needs at least one covariate, as in lv=~x.")
    ordered = tuple(sorted(options.items()))
    return [
        CovarianceTerm(source, mode, design, g, correlated, lv_covariates, ordered, node) for g in _groupings(grouping)
    ]


def _design(node: Node) -> TermSum:
    design = expand(summands(node), is_special)
    if not design.intercept and not design.products:
        raise node.error("This leaves nothing to vary. Write 1 for an intercept.")
    return design


def _groupings(node: Node) -> list[tuple[Node, ...]]:
    """The columns of each grouping that ``g``, ``a:b`` or ``a/b`` stands for."""
    if node.kind == "name":
        return [(node,)]
    if node.kind == "group" or (node.is_call("factor", "C") and len(node.children) == 1):
        return _groupings(node.children[0])
    if node.kind == "chain" and set(node.operators) in ({":"}, {"/"}):
        if sum(part.kind == "name" for part in node.walk()) > MAX_FACTORS:
            raise node.error(f"This grouping has over {MAX_FACTORS} columns. Combine them into one beforehand.")
        found = _groupings(node.children[0])
        for child in node.children[1:]:
            deeper = [tuple(dict.fromkeys(found[-1] + inner)) for inner in _groupings(child)]
            found = (found if node.has_operator("/") else found[:-1]) + deeper
        return list(dict.fromkeys(found))
    raise node.error("A grouping is a column, a:b or a/b, and stands right of the bar, as in (1 | site).")
