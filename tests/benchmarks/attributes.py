"""How often each test finds that a random attribute explains the mites' response to water.

The counts are real and the attributes are noise, so a sound test rejects 5% of the time.
Run ``python -m tests.benchmarks.attributes``.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import jsdm

DATA = Path(__file__).parents[2] / "vignettes" / "data"
DRAWS, ATTRIBUTES = 50, ["a", "b", "c"]
CORNER = "shared(water) + water:(a + b + c)"
JOINT = {
    "no random slope": f"{CORNER} + density + Topo",
    "a random slope on water": f"{CORNER} + density + Topo + (0 + water | trait)",
}


def main():
    counts, sites = (jsdm.read_table(DATA / f"mite_{name}.csv") for name in ("abundance", "environment"))
    mites, species = counts.merge(sites, on="site"), counts.columns[1:]
    for name, column in {"water": mites["WatrCont"], "density": mites["SubsDens"]}.items():
        mites[name] = (column - column.mean()) / column.std()

    def community(right, **options):
        return jsdm.fit(f"traits(Brachy:Trimalc2) ~ {right} + latent(1 | site)", mites, family="nbinom2", **options)

    slopes = community("water + density + Topo").extract_coefficients().query("covariate == 'water'")
    slopes = slopes.set_index("trait").assign(variance=lambda table: table["se"] ** 2)
    rng, found = np.random.default_rng(0), {name: [] for name in [*JOINT, "two steps"]}
    for _ in range(DRAWS):
        noise = pd.DataFrame(rng.normal(size=(len(species), len(ATTRIBUTES))), species, ATTRIBUTES)
        for name, right in JOINT.items():
            found[name] += list(community(right, column_data=noise).pvalues.filter(regex="^water:"))
        second = jsdm.fit("estimate ~ a + b + c + meta_V(variance)", slopes.join(noise), reml=True)
        found["two steps"] += list(second.pvalues[ATTRIBUTES])
    print((pd.DataFrame(found) < 0.05).mean().round(3).to_string())


if __name__ == "__main__":
    main()
