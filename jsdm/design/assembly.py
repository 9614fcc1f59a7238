"""Assemble a term graph and data into a `Problem`, with the labels that explain it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jsdm.design.arguments import find_origin
from jsdm.design.collinearity import independent_columns
from jsdm.design.distributions import by_trait, choose_families, share_parameters
from jsdm.design.encoding import Encoder, Encoding, per_trait
from jsdm.design.expressions import Evaluator
from jsdm.design.factors import Factor
from jsdm.design.options import Options
from jsdm.design.penalty import prior_sds
from jsdm.design.residual import scales, without_sigma
from jsdm.design.sampling import SAMPLING_TERM, build_sampling, find_sampling
from jsdm.design.scope import Scope
from jsdm.design.slips import refuse_slips
from jsdm.design.standardising import joint_slopes
from jsdm.design.terms import TermLabels, build_term, simplify
from jsdm.design.tiers import Tiers, constraints, find_tiers
from jsdm.design.training import Training, read_training
from jsdm.engine.problem import CELL_FIELDS, Problem, variance_floor
from jsdm.errors import JsdmError, listing, warn
from jsdm.formula.graph import Predictor, TermGraph
from jsdm.formula.syntax import Node
from jsdm.inputs.labels import label_text


@dataclass(frozen=True, eq=False)
class Assembly:
    """A model ready to fit.

    Attributes
    ----------
    frame
        The data as given.
    evaluate, factors
        What the formula's expressions learnt from the data, for use on new data.
    fixed, aliased
        The fixed effects, and the names of those dropped as collinear.
    """

    graph: TermGraph
    options: Options
    frame: pd.DataFrame
    training: Training
    evaluate: Evaluator
    factors: dict[Node, Factor]
    fixed: Encoding
    aliased: list[str]
    terms: tuple[TermLabels, ...]
    tiers: Tiers
    problem: Problem

    @property
    def traits(self) -> pd.Index:
        """The traits in the fit."""
        return self.training.sheet.grid.traits


def assemble(
    graph: TermGraph, frame: pd.DataFrame, options: Options, scope: Scope, earlier: tuple[TermLabels, ...] = ()
) -> Assembly:
    """Check a formula against data, and build its problem. A refit keeps the origins of its `earlier` terms."""
    evaluate = Evaluator(scope)
    has_traits = graph.wide or options.trait in frame.columns
    parsed = tuple(simplify(term, options.trait) if has_traits else term for term in graph.terms)
    known = {(labels.term.node, labels.term.grouping): labels.origin for labels in earlier if labels.term.source}
    origins = [known.get((term.node, term.grouping)) or find_origin(term, frame, evaluate) for term in parsed]
    positions, read, marked = [list(o.positions) for o in origins], parsed, frame
    if sampling := find_sampling(graph, frame, evaluate):
        positions, read, marked = [*positions, []], (*parsed, SAMPLING_TERM), sampling.mark(frame)
    training = read_training(replace(graph, terms=read), marked, options, positions, evaluate)
    sheet, families = training.sheet, choose_families(training, options, frame.index)
    refuse_slips(graph, frame, training, families)
    encoder = Encoder(sheet.grid, evaluate, {})

    predictor = per_trait(graph.fixed, sheet.grid) if graph.wide else graph.fixed
    built = [build_term(t, origin, encoder, families, sheet.observed, None) for t, origin in zip(parsed, origins)]
    built += [build_sampling(sampling, encoder)] if sampling else []
    tiers = find_tiers(built, sheet, options)
    for i, constraint in constraints(options.lambda_constraint, tiers).items():
        built[i] = build_term(parsed[i], origins[i], encoder, families, sheet.observed, constraint)
    terms = tuple(term for term, _ in built)
    labels = tuple(replace(described, name=name) for (_, described), name in zip(built, tiers.names))
    _refuse_absorbed(predictor, [d for term, d in built if term.on_traits], encoder, graph.wide)

    fixed = encoder.learn(predictor)
    kept = independent_columns(encoder.design(fixed), sheet.observed)
    if aliased := [name for name, keep in zip(fixed.names, kept) if not keep]:
        warn(
            f"Dropped {len(aliased)} fixed effects that the others already span in these data: {listing(aliased, 10)}."
        )
        fixed = fixed.keep(kept)

    design = encoder.design(fixed)
    count, texts = len(sheet.y), [label_text(trait) for trait in sheet.grid.traits]
    problem = Problem(
        families=families,
        dispersion=np.empty((0, count), int),
        fixed=replace(design, joint=joint_slopes(design, fixed, encoder)),
        terms=terms,
        scale=np.ones(count),
        floor=np.zeros(count),
        prior_sd=np.full(count, np.inf),
        label_rank=np.argsort(np.argsort(texts)),
        reml=options.reml,
        **{name: getattr(sheet, name) for name in CELL_FIELDS},
    )
    scale, spread = scales(problem, texts)
    problem = replace(problem, scale=scale, floor=variance_floor(scale, problem.rows))
    dispersion = share_parameters(problem, texts, options.dispersion, spread, without_sigma(problem, options, texts))
    problem = replace(
        problem,
        dispersion=dispersion,
        prior_sd=prior_sds(problem, by_trait(options.penalty, "penalty", training, None)),
    )
    return Assembly(graph, options, frame, training, evaluate, encoder.factors, fixed, aliased, labels, tiers, problem)


def _refuse_absorbed(fixed: Predictor, on_traits: list[TermLabels], encoder: Encoder, wide: bool) -> None:
    """A coefficient for each trait leaves nothing for a random slope or a fourth-corner term to explain."""
    grid = encoder.grid

    def row_part(factors: tuple[Node, ...]) -> frozenset[Node]:
        return frozenset(node for node in factors if not grid.on_traits(node))

    own = [
        p
        for p in fixed.products
        if any(map(grid.is_trait, p.factors)) and len(row_part(p.factors)) == len(p.factors) - 1
    ]
    slopes = [(row_part(p.factors), str(labels.term)) for labels in on_traits for p in set(labels.encoding.products)]
    rivals = slopes + [
        (row_part(p.factors), str(p))
        for p in fixed.products
        if 0 < len(row_part(p.factors)) < len(p.factors) and not any(map(grid.is_trait, p.factors))
    ]
    for product in own if len(grid.traits) > 1 else ():
        for part, rival in rivals:
            if part == row_part(product.factors):
                text = ":".join(str(node) for node in product.factors if node in part) or "1"
                written = (
                    f"shared({text}) in place of {text}"
                    if wide
                    else f"shared({text}), or just {text}, in place of {product}"
                )
                if not any(part == other for other, _ in slopes):
                    written += f", and add (0 + {text} | trait) for the differences that remain between traits"
                raise JsdmError(
                    f"{product} gives each trait its own coefficient, which absorbs {rival}. Write {written}."
                )
