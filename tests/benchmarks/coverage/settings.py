"""What the study fits and measures. Each measure yields a quantity, a method, a table of intervals and the truth."""

from functools import partial

import numpy as np
import pandas as pd

import jsdm
from tests.support import designs


def fit_case(case, **options):
    return jsdm.fit(case.formula, case.data, control=jsdm.Control(progress=False), **case.options, **options)


def sources(case, plain=False):
    """Rho and kappa by the default profile and by Wald's interval; with `plain`, by the unrestricted profile too."""
    fit = fit_case(case)
    strength, methods = fit.source_strength(), {"default": {}, "Wald": {"method": "wald"}}
    if plain:
        methods["reml=False"] = {"reml": False}
    for name, truth in case.truth.items():
        estimate = strength.value if name == "rho" else strength.parameters[name]
        for method, options in methods.items():
            lower, upper = strength.conf_int(parm=name, **options)
            table = pd.DataFrame({"estimate": [estimate], "lower": lower, "upper": upper})
            yield name, method, fit, table, np.array([truth])


def intercepts(case):
    for method, reml in (("default", False), ("fit with reml=True", True)):
        fit = fit_case(case, reml=reml)
        table = fit.conf_int(parm=fit.fe_params.index).assign(estimate=fit.fe_params)
        yield "intercepts", method, fit, table, designs.MEANS


def slopes(fit):
    table = fit.conf_int(parm=fit.fe_params.index).assign(estimate=fit.fe_params)
    return table.loc[[f"trait[{trait}]:{x}" for x in ("x1", "x2") for trait in fit.traits]]


def kept(case, fit):
    """The truth for the traits in the fit, which leaves out any that never varies. They lead the columns."""
    at = case.data.columns.get_indexer(fit.traits)
    Sigma, shared = case.truth["Sigma"][np.ix_(at, at)], case.truth["shared"].diagonal()[at]
    sd = np.sqrt(Sigma.diagonal())
    correlations = (Sigma / np.outer(sd, sd))[np.triu_indices(len(at), 1)]
    return case.truth["slopes"].reshape(2, -1)[:, at].ravel(), correlations, shared, sd**2


def communities(case):
    fit = fit_case(case)
    true_slopes, correlations, shared, total = kept(case, fit)
    yield "slopes", "default", fit, slopes(fit), true_slopes
    yield "correlations", "default", fit, fit.extract_correlations(), correlations
    yield "communality", "default", fit, fit.extract_communality(), shared / total


def integrations(case):
    """The latent standard deviation, as a root mean square over traits, and the correlations, by both methods."""
    for integration in ("laplace", "aghq"):
        fit = fit_case(case, integration=integration)
        _, correlations, shared, _ = kept(case, fit)
        sd = np.sqrt(np.diag(fit.extract_Sigma(part="shared").Sigma).mean())
        yield "latent sd", integration, fit, pd.DataFrame({"estimate": [sd]}), np.sqrt([shared.mean()])
        yield "correlations", integration, fit, fit.extract_correlations(), correlations


def few_traits(traits):
    return partial(designs.community, family="binomial", sites=200, species=traits, rank=1, loading_sd=1.5)


SETTINGS = {
    "tree, rho 0.3": (partial(designs.phylogeny, rho=0.3), partial(sources, plain=True)),
    "tree, rho 0.7": (partial(designs.phylogeny, rho=0.7), partial(sources, plain=True)),
    "tree, rho 0.6": (partial(designs.phylogeny, rho=0.6), intercepts),
    "Gaussian community": (partial(designs.community, family="gaussian"), communities),
    "negative binomial community": (partial(designs.community, family="nbinom2"), communities),
    "binary community": (partial(designs.community, family="binomial"), communities),
    "tree, Poisson, rho 0.6": (partial(designs.phylogeny, rho=0.6, family="poisson"), sources),
    **{f"{traits} binary traits": (few_traits(traits), integrations) for traits in (4, 8, 12, 20)},
    "40 locations": (partial(designs.space, rho=0.6, locations=40), sources),
    "400 locations": (partial(designs.space, rho=0.6, locations=400), sources),
}
