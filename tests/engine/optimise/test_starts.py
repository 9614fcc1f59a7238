import zlib

import numpy as np

import jsdm
from tests.support import designs, shared


def test_the_higher_of_two_peaks_in_rho_is_found():
    # Few data sets have two peaks; this one turned up in the coverage study.
    case = designs.phylogeny(np.random.default_rng([zlib.crc32(b"tree, rho 0.7"), 139]), 0.7)
    fit = jsdm.fit(case.formula, case.data, **case.options)
    assert fit.source_strength().profile(reml=False).loglik.max() < fit.llf + 1e-4


def test_the_best_spatial_optimum_of_the_mites_is_found_though_most_starts_miss_it():
    table, species = shared.survey("mite")
    vertices, triangles = (shared.table(f"mite/mesh/{name}.csv").to_numpy() for name in ("vertices", "triangles"))
    mesh = jsdm.make_mesh(table, ["x", "y"], vertices=vertices, triangles=triangles)
    formula = "traits(all_of(species)) ~ spatial_latent(1 | site, d=2)"
    fit = jsdm.fit(formula, table, family="poisson", penalty=None, mesh=mesh, species=species)
    assert fit.llf > -4935.68  # TMB's


def test_species_slopes_on_a_covariate_far_from_zero_keep_their_variance():
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=60), rng.normal(0, 0.4, 8)
    table = dict(zip("abcdefgh", rng.poisson(np.exp(1 + np.outer(x, slopes))).T), x=x + 100)
    fit = jsdm.fit("traits(a:h) ~ 1 + shared(x) + (0 + x | trait)", table, family="poisson")
    assert np.corrcoef(fit.random_effects["trait"].iloc[:, 0], slopes)[0, 1] > 0.9
    assert 0.5 < fit.params.iloc[-1] / slopes.var() < 2
