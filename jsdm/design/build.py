"""Assemble a term graph and data into a `Problem`, with the labels that explain it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jsdm.design.data.mistakes import refuse_slips
from jsdm.design.data.pairing import OBSERVATION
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
from jsdm.design.distributions.ties import Ties, residual_term
from jsdm.design.expressions.evaluator import Evaluator
from jsdm.design.expressions.scope import Scope
from jsdm.design.fixed.aliasing import Aliasing, find_aliasing, independent_columns
from jsdm.design.fixed.coding import FactorCoding
from jsdm.design.fixed.encoding import Encoder, Encoding, per_trait
from jsdm.design.fixed.standardising import joint_slopes
from jsdm.design.options import Options
from jsdm.design.random.meta_v import SAMPLING_TERM, build_sampling, find_sampling
from jsdm.design.random.names import TermNames, constraints, find_tiers
from jsdm.design.random.source_arguments import find_origin
from jsdm.design.random.terms import TermLabels, build_term, simplify
from jsdm.engine.problem import CELL_FIELDS, Families, Problem, Term, variance_floor
from jsdm.errors import JsdmError, listing, warn
from jsdm.formula.graph import TermGraph, TermSum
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
    fixed, aliasing
        The fixed effects, and what was dropped from them as collinear, if anything.
    families
        As asked for, before each trait is given the form that suits its responses and the `ties`.
    """

    graph: TermGraph
    options: Options
    frame: pd.DataFrame
    training: Training
    evaluate: Evaluator
    factors: dict[Node, FactorCoding]
    fixed: Encoding
    aliasing: Aliasing | None
    terms: tuple[TermLabels, ...]
    tiers: TermNames
    families: Families
    weighting: Weighting
    ties: Ties
    problem: Problem

    @property
    def traits(self) -> pd.Index:
        """The traits in the fit."""
        return self.training.sheet.grid.traits

    @property
    def residual_name(self) -> str | None:
        """What results call the correlated residual, if there is one."""
        return next((self.terms[number].name for number in self.problem.residual), None)

    @property
    def takes_residual(self) -> bool:
        """Whether the model could be given a correlated residual: a weight or quadrature would not reach one."""
        problem = self.problem
        precise = self.weighting.where(self.traits, "precisions")
        unweighted = np.ndim(problem.weights) == 0 and not (precise.any() and np.ptp(problem.size[precise]))
        return self.training.pairing is not None and unweighted and not problem.quadrature_points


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
    refuse_slips(graph, frame, training, asked)

    sheet = training.sheet
    encoder = Encoder(sheet.grid, evaluate, {})
    built = [build_term(t, origin, encoder, families, sheet.observed, None) for t, origin in zip(parsed, origins)]
    built += [build_sampling(sampling, encoder)] if sampling else []
    tiers = find_tiers(built, sheet, options)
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
    read = training, evaluate, encoder.factors
    return Assembly(graph, options, frame, *read, fixed, aliasing, labels, tiers, asked, weighting, ties, problem)


def with_ties(assembly: Assembly, ties: Ties) -> Assembly:
    """The same model with other ties between its traits, as far as they apply to it."""
    options = assembly.options
    training = assembly.training
    written = len(assembly.tiers.names)
    ties = replace(ties, by_trait=ties.by_trait | first_ties(training, assembly.families, options.dispersion).by_trait)
    families = adapt_families(training, assembly.families, options.dispersion, ties)
    problem = replace(assembly.problem, families=families, terms=assembly.problem.terms[:written])
    bare = without_sigma(problem, options, list(map(label_text, assembly.traits)))
    noisy = problem.traits_where(lambda family: family.normal) & ~bare
    labels = assembly.terms[:written]
    if ties.residual_axes and noisy.sum() > 1 and assembly.takes_residual:
        name = "residual" if "residual" not in assembly.tiers.aliases else OBSERVATION
        term, described = residual_term(training.sheet.grid, np.flatnonzero(noisy), ties.residual_axes, name)
        problem = replace(problem, terms=(*problem.terms, term))
        labels = (*labels, described)
        bare = bare | noisy
    else:
        ties = replace(ties, residual_axes=0)
    problem = replace(problem, dispersion=share_parameters(problem, options.dispersion, ties, bare))
    return replace(assembly, terms=labels, ties=ties, problem=problem)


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
    scale = residual_scales(problem, texts)
    problem = replace(problem, scale=scale, floor=variance_floor(scale, problem.rows))
    return replace(
        problem,
        dispersion=share_parameters(problem, options.dispersion, ties, without_sigma(problem, options, texts)),
        prior_sd=prior_sds(problem, by_trait(options.penalty, "penalty", training, None)),
    )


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
