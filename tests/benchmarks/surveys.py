"""Default fits to the real surveys in ``../shared/data``.

    python -m tests.benchmarks.surveys [stability] [presences] [SURVEY ...]

`stability` asks whether estimates and standard errors are finite, and how far the log-likelihood moves when rows,
traits and tips are shuffled or a covariate is multiplied by 1e6. `presences` scores fits to presence data on held-out
sites. The exit status is the number of fits that miss a target.
"""

import sys
import warnings

import dendropy
import numpy as np

import jsdm
from jsdm.results.fit import state_of
from jsdm.selection.crossval.heldout import hold_out
from tests.support.shared import path, survey

COUNTS = ("poisson", "nbinom2", "binomial")
SURVEYS = {
    "spider": (("soil.dry", "reflection"), COUNTS),
    "mite": (("SubsDens", "WatrCont"), COUNTS),
    "aravo": (("Snow", "Slope"), ("ordinal", "binomial")),
    "beetle": (("pH", "Moist"), COUNTS),
    "fungi": (("DBH.CM", "AVERDP"), ("binomial",)),
    "microbial": (("pH", "SOM"), COUNTS),
}
RANKS, FOLDS = (1, 2, 3), 4
MOST_CHANGE, MOST_LOADING, MOST_ERROR = 1e-3, 10, 1


def fit(right, data, species, family, **options):
    if family == "binomial":
        data = data.drop(columns=species).join((data[species] > 0).astype(int))
    return jsdm.fit(f"traits(all_of(species)) ~ {right}", data, family=family, species=species, **options)


def shuffled_tree(name, rng):
    """The same tree, with the children of every node in a random order."""
    tree = dendropy.Tree.get(path=path(f"{name}/tree.nwk"), schema="newick", preserve_underscores=True)
    for node in tree.internal_nodes():
        children = node.child_nodes()
        node.set_child_nodes([children[i] for i in rng.permutation(len(children))])
    return tree


def stability(name):
    (data, species), (covariates, families), rng = survey(name), SURVEYS[name], np.random.default_rng(0)
    models = [(family, family, " + ".join(covariates), {}, {}) for family in families]
    if name == "fungi":
        slopes = " + ".join(covariates)
        trees = {"tree": jsdm.read_tree(path("fungi/tree.nwk"))}, {"tree": shuffled_tree(name, rng)}
        models.append(("with tree", "binomial", f"shared({slopes}) + phylo_coef(0 + {slopes}|trait)", *trees))
    for label, family, fixed, objects, shuffled_objects in models:
        for rank in RANKS:
            right = f"{fixed} + latent(1|site, d={rank})"
            base = fit(right, data, species, family, **objects)
            # Sites are renumbered too, so that their labels cannot restore the order.
            rows = data.sample(frac=1, random_state=rng).assign(site=np.arange(len(data)))
            order = rng.permutation(species).tolist()
            shuffled = fit(right, rows, order, family, **shuffled_objects).llf - base.llf
            stretched = data.assign(**{covariates[0]: data[covariates[0]] * 1e6})
            rescaled = fit(right, stretched, species, family, **objects).llf - base.llf
            unbounded = base.params.index[~np.isfinite(base.params) | ~np.isfinite(base.bse)]
            verdict = base.check(thorough=False)
            topics = ", ".join(reason.topic for reason in verdict.reasons if reason.severity != "note")
            yield (
                base.converged and not len(unbounded) and max(abs(shuffled), abs(rescaled)) < MOST_CHANGE,
                f"{label:9} d={rank} llf {base.llf:11.3f}  shuffled {shuffled:8.1e}  rescaled {rescaled:8.1e}  "
                f"not finite {len(unbounded)} {' '.join(unbounded[:2])} {verdict.status} {topics}",
            )


def held_out(right, data, species):
    """The log-likelihood of each quarter of the sites under a fit to the rest, by quadrature."""
    fold, total = np.random.default_rng(0).permutation(len(data)) % FOLDS, 0.0
    whole = state_of(fit(right, data, species, "binomial")).assembly
    for k in range(FOLDS):
        trained = state_of(fit(right, data[fold != k], species, "binomial"))
        total += hold_out(trained.assembly, whole, np.flatnonzero(fold == k)).loglik(trained.x, by_quadrature=True)
    return total


def presences(name):
    if name not in ("spider", "mite", "beetle"):
        return
    data, species = survey(name)
    for fixed in ("1", " + ".join(SURVEYS[name][0])):
        separate = held_out(fixed, data, species)
        for rank in RANKS:
            right = f"{fixed} + latent(1|site, d={rank})"
            loading = fit(right, data, species, "binomial").extract_ordination().loadings.abs().max(axis=None)
            error = fit(right, data, species, "binomial", integration="laplace").check().approximation.error
            joint = held_out(right, data, species)
            yield (
                loading < MOST_LOADING and abs(error) < MOST_ERROR and joint > separate,
                f"~ {fixed:21} d={rank} largest loading {loading:4.1f}  Laplace error {error:5.2f}  "
                f"held out {joint:8.1f}, separate regressions {separate:8.1f}",
            )


def main(words):
    warnings.simplefilter("ignore", jsdm.JsdmWarning)
    misses, studies = 0, (presences, stability)
    for study in [study for study in studies if study.__name__ in words] or studies:
        for name in [name for name in SURVEYS if name in words] or SURVEYS:
            for met, line in study(name):
                misses += not met
                print("ok  " if met else "MISS", f"{name:9}", line, flush=True)
    return misses


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
