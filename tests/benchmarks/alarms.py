"""How often `check` and `anova` raise a false alarm on data drawn from the fitted model.

python -m tests.benchmarks.alarms [DATA_SETS]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy import stats

import jsdm
from tests.support.generators import community

TRUE = "x1 + x2 + latent(1|site, unique=False)"
SITES, SPECIES = 100, 10
# The data's family, and what the larger model changes.
TESTS = {
    "a slope for each species": ("nbinom2", f"noise + {TRUE}", {}),
    "a penalised slope for each species": ("binomial", f"noise + {TRUE}", {}),
    "one variance": ("gaussian", f"(1|group) + {TRUE}", {}),
    "a dispersion for each species": ("poisson", TRUE, {"family": "nbinom2"}),
    "a second axis, were it chi-squared": ("gaussian", "x1 + x2 + latent(1|site, d=2, unique=False)", {}),
}


def fit(right, data, **options):
    return jsdm.fit(f"traits(starts_with('y')) ~ {right}", data, **options)


def draw(seed, family):
    rng = np.random.default_rng(seed)
    return community(rng, SITES, SPECIES, family, rank=1).assign(
        noise=rng.normal(size=SITES), group=np.arange(SITES) % 20
    )


def main(count):
    warnings.simplefilter("ignore", jsdm.JsdmWarning)
    for family in ("gaussian", "poisson", "nbinom2", "binomial"):
        verdicts = [fit(TRUE, draw(seed, family), family=family).check() for seed in range(count)]
        topics = Counter(r.topic for verdict in verdicts for r in verdict.reasons if r.severity != "note")
        print(f"check, {family}: {sum(map(bool, verdicts))} of {count} good", dict(topics), flush=True)
    for name, (family, right, changes) in TESTS.items():
        rejected, options = 0, {"family": family}
        for data in (draw(seed, family) for seed in range(count)):
            row = jsdm.anova(fit(TRUE, data, **options), fit(right, data, **options | changes), nsim=0).iloc[1]
            rejected += (stats.chi2.sf(row.statistic, row.df_diff) if np.isnan(row.pvalue) else row.pvalue) < 0.05
        print(f"anova, {family}, {name}: {rejected / count:.1%} rejected at 5%", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
