"""Assemble a term graph and data into a `Problem`, with the labels that explain it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jsdm.design.assembly import Assembly
from jsdm.design.choices.integration import first_integration
from jsdm.design.data.mistakes import refuse_mistakes
from jsdm.design.data.training import Training, read_training
from jsdm.design.data.weighting import Weighting, read_weights, with_typical_weight
from jsdm.design.distributions.families import (
    adapt_families,
    by_trait,
    check_responses,
    first_ties,
    group_families,
    pooling_notes,
    share_parameters,
)
from jsdm.design.distributions.penalty import prior_sds
from jsdm.design.distributions.sigma import residual_scales, without_sigma
from jsdm.design.distributions.ties import Ties
from jsdm.design.expressions.evaluator import Evaluator
from jsdm.design.expressions.scope import Scope
from jsdm.design.fixed.aliasing import find_aliasing, independent_columns
from jsdm.design.fixed.encoding import Encoder, Encoding, per_trait
from jsdm.design.fixed.standardising import joint_slopes
from jsdm.design.method import Choice, Method
from jsdm.design.options import Options
from jsdm.design.random.meta_v import SAMPLING_TERM, build_sampling, find_sampling
from jsdm.design.random.names import constraints, find_tiers
from jsdm.design.random.source_arguments import find_origin
from jsdm.design.random.terms import TermLabels, build_term, simplify
from jsdm.design.spec import ModelSpec
from jsdm.engine import CELL_FIELDS, Families, Predictor, PriorScales, Problem, Term, variance_floor
from jsdm.errors import JsdmError, listing, warn
from jsdm.formula.graph import TermGraph, TermSum
from jsdm.formula.syntax import Node
from jsdm.inputs.labels import label_text


def assemble(
    graph: TermGraph,
    frame: pd.DataFrame,
    options: Options,
    scope: Scope,
    earlier: tuple[TermLabels, ...] = (),
    weighting: Weighting | None = None,
) -> Assembly:
    """Check a formula against data, and build its problem, with every tie between traits that it could have.

    A refit keeps the origins of its `earlier` terms, and reads its weights as the `weighting` of that fit did.
    """
    evaluate = Evaluator(scope)
    has_traits = graph.wide or options.trait in frame.columns
    parsed = tuple(simplify(term, options.trait) if has_traits else term for term in graph.terms)
    known = {(labels.term.node, labels.term.grouping): labels.origin for labels in earlier if labels.term.source}
    origins = [known.get((term.node, term.grouping)) or find_origin(term, frame, evaluate) for term in parsed]
    if sampling := find_sampling(graph, frame, evaluate):
        marked = replace(graph, terms=(*parsed, SAMPLING_TERM))
        training = read_training(marked, sampling.mark(frame), options, [*origins, sampling], evaluate)
    else:
        training = read_training(replace(graph, terms=parsed), frame, options, origins, evaluate)

    asked = group_families(training, options)
    weighting = read_weights(training.sheet, asked, weighting)
    asked = with_typical_weight(asked, weighting)
    training = replace(training, sheet=weighting.apply(training.sheet))
    check_responses(training, asked, frame.index)
    ties = first_ties(training, asked, options.dispersion)
    families = adapt_families(training, asked, options.dispersion, ties)
    refuse_mistakes(graph, frame, training, asked)

    sheet = training.sheet
    encoder = Encoder(sheet.grid, evaluate, {})
    built = [build_term(t, origin, encoder, families, sheet.observed, None) for t, origin in zip(parsed, origins)]
    built += [build_sampling(sampling, encoder)] if sampling else []
    tiers, unit_of_row = find_tiers(built, sheet, options)
    for i, constraint in constraints(options.lambda_constraint, tiers, built).items():
        built[i] = build_term(parsed[i], origins[i], encoder, families, sheet.observed, constraint)
    labels = tuple(replace(described, name=name) for (_, described), name in zip(built, tiers.names))

    predictor = per_trait(graph.fixed, sheet.grid) if graph.wide else graph.fixed
    _refuse_absorbed(predictor, [d for term, d in built if term.on_traits], encoder, graph.wide)
    written = encoder.learn(predictor)
    kept = independent_columns(encoder.design(written), sheet.observed)
    fixed = written if kept.all() else written.keep(kept)
    problem = _problem(training, options, families, ties, fixed, tuple(term for term, _ in built), encoder)

    aliasing = None
    if not kept.all():
        aliasing = find_aliasing(problem, encoder, written, kept)
        warn(
            f"Dropped {len(aliasing.names)} fixed effects that the others already span in these data: "
            f"{listing(aliasing.names, 10)}."
        )
        placement = replace(sheet.placement, unknown=aliasing.unknown(encoder))
        training = replace(training, sheet=replace(sheet, placement=placement))
    for note in pooling_notes(problem, sheet.grid.traits, options.dispersion):
        warn(note)
    spec = ModelSpec(
        graph=graph,
        options=options if isinstance(options.weights, str) else replace(options, weights=None),
        traits=sheet.grid.traits,
        evaluate=evaluate,
        factors=encoder.factors,
        fixed=fixed,
        aliasing=aliasing,
        terms=labels,
        term_names=tiers,
        families=asked,
        weighting=weighting,
    )
    method = _first_method(problem, options, ties)
    problem = replace(problem, quadrature_points=method.quadrature_points.value)
    return Assembly(spec, method, frame, options.weights, training, unit_of_row, problem)


def _first_method(problem: Problem, options: Options, ties: Ties) -> Method:
    """What can be settled before a fit. `results.refit.fit_and_choose` may then revise the ties and the integration."""
    prior = "penalty= was given"
    if options.penalty == "auto":
        penalised = problem.prior_scales.penalised.any()
        prior = "those traits are binary, ordinal, rare or separated" if penalised else "no trait needs one"
    tied = f"dispersion={options.dispersion!r} was given"
    if options.dispersion == "auto":
        tied = "that is the default, and there was nothing to test"
    return Method(
        quadrature_points=first_integration(problem, options.integration),
        reml=Choice(options.reml, "reml=True was given" if options.reml else "it is the default"),
        prior=Choice(problem.prior_scales, prior),
        ties=Choice(ties, tied),
    )


def _problem(
    training: Training,
    options: Options,
    families: Families,
    ties: Ties,
    fixed: Encoding,
    terms: tuple[Term, ...],
    encoder: Encoder,
) -> Problem:
    """Put the arrays together, and work out from them each trait's scale, dispersion and prior."""
    sheet = training.sheet
    design = encoder.design(fixed)
    count = len(sheet.y)
    texts = [label_text(trait) for trait in sheet.grid.traits]
    problem = Problem(
        families=families,
        predictors=(Predictor(replace(design, joint=joint_slopes(design, fixed, encoder))),),
        terms=terms,
        residual_scale=np.ones(count),
        floor=np.zeros(count),
        prior_scales=PriorScales.alike(np.full(count, np.inf)),
        label_rank=np.argsort(np.argsort(texts)),
        reml=options.reml,
        **{name: getattr(sheet, name) for name in CELL_FIELDS},
    )
    scale = residual_scales(problem, texts)
    problem = replace(problem, residual_scale=scale, floor=variance_floor(scale, problem.rows))
    problem = share_parameters(problem, options.dispersion, ties, without_sigma(problem, options, texts))
    sd = prior_sds(problem, by_trait(options.penalty, "penalty", training, None))
    return replace(problem, prior_scales=PriorScales.alike(sd))


def _refuse_absorbed(fixed: TermSum, on_traits: list[TermLabels], encoder: Encoder, wide: bool) -> None:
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
