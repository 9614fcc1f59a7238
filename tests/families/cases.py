"""One example of each family and link: its parameters on the optimiser's scale, and its twin in SciPy if any."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr

from jsdm.families import OrderedBeta, Ordinal, get_family
from jsdm.families.scales import Scale


@dataclass(frozen=True)
class Case:
    family: Any
    phi: tuple = ()
    twin: Any = None
    size: int = 1
    atoms: Any = ()  # the responses that have a probability of their own
    interval: Any = None  # where there is a density

    @property
    def parameters(self):
        return [np.array(value) for value in self.phi]

    def draw(self, eta, seed=0):
        return self.family.sample(np.random.default_rng(seed), self.size, eta, self.parameters)


def nbinom(mean, shape):
    return stats.nbinom(shape, shape / (shape + mean))


def counts(name, phi=(), twin=None, first=0):
    return Case(get_family(name), phi, twin, atoms=np.arange(first, 400.0))


def trials(name, link, phi, twin):
    return Case(get_family(name, link), phi, twin, size=12, atoms=np.arange(13.0))


def shape(value):
    return np.sqrt(1 / value - 1e-6)


LINE, POSITIVE, CLASSES = (-np.inf, np.inf), (0, np.inf), (-1.0, 0.5, 2.0, 10.0)
CASES = {
    "gaussian": Case(get_family("gaussian"), (0.7,), lambda eta: stats.norm(eta, 0.7), interval=LINE),
    "student": Case(
        get_family("student"), (np.exp(-0.3), 0.4), lambda eta: stats.t(6.25, eta, np.exp(-0.3)), interval=LINE
    ),
    "student near normal": Case(get_family("student"), (1.0, 0.1), lambda eta: stats.t(100, eta), interval=LINE),
    "lognormal": Case(
        get_family("lognormal"), (0.6,), lambda eta: stats.lognorm(0.6, 0, np.exp(eta)), interval=POSITIVE
    ),
    "gamma": Case(
        get_family("gamma"), (shape(np.e),), lambda eta: stats.gamma(np.e, 0, np.exp(eta - 1)), interval=POSITIVE
    ),
    "beta": Case(
        get_family("beta"), (shape(9),), lambda eta: stats.beta(9 * expit(eta), 9 * expit(-eta)), interval=(0, 1)
    ),
    "poisson": counts("poisson", (), lambda eta: stats.poisson(np.exp(eta))),
    "nbinom2": counts("nbinom2", (0.5,), lambda eta: nbinom(np.exp(eta), 4)),
    "nbinom1": counts("nbinom1", (np.arcsinh(2.0),), lambda eta: nbinom(np.exp(eta), np.exp(eta) / 4)),
    "truncated_poisson": counts("truncated_poisson", first=1),
    "truncated_nbinom2": counts("truncated_nbinom2", (1.2,), first=1),
    "zi_poisson": counts("zi_poisson", (0.5,)),
    "zi_nbinom2": counts("zi_nbinom2", (0.8, 0.5)),
    "logit": trials("binomial", "logit", (), lambda eta: stats.binom(12, expit(eta))),
    "probit": trials("binomial", "probit", (), lambda eta: stats.binom(12, ndtr(eta))),
    "cloglog": trials("binomial", "cloglog", (), lambda eta: stats.binom(12, -np.expm1(-np.exp(eta)))),
    "betabinomial": trials(
        "betabinomial", None, (0.5,), lambda eta: stats.betabinom(12, 4 * expit(eta), 4 * expit(-eta))
    ),
    "tweedie": Case(get_family("tweedie"), (0.2, 0.9), atoms=[0.0], interval=POSITIVE),
    "tweedie, many amounts": Case(get_family("tweedie"), (-4.0, 0.5), atoms=[0.0], interval=(0, 6)),
    "tweedie, lumpy": Case(get_family("tweedie"), (-1.0, 1.3), atoms=[0.0], interval=(0, 16)),
    "delta_gamma": Case(get_family("delta_gamma"), (shape(np.e),), atoms=[0.0], interval=POSITIVE),
    "delta_lognormal": Case(get_family("delta_lognormal"), (0.6,), atoms=[0.0], interval=POSITIVE),
    "ordered_beta": Case(get_family("ordered_beta"), (shape(np.exp(2)), -1.0, 1.6), atoms=[0.0, 1.0], interval=(0, 1)),
    "ordered_beta, no ones": Case(
        OrderedBeta("logit", (0.0, 0.5)), (shape(np.exp(2)), -1.0), atoms=[0.0], interval=(0, 1)
    ),
    "ordered_beta, no zeros": Case(
        OrderedBeta("logit", (0.5, 1.0)), (shape(np.exp(2)), 1.0), atoms=[1.0], interval=(0, 1)
    ),
    "ordinal probit": Case(Ordinal("probit", CLASSES), (0.8, 1.0), atoms=CLASSES),
    "ordinal logit": Case(Ordinal("logit", CLASSES), (1.1, -0.9), atoms=CLASSES),
}


def reshaped(name, excess=None, **changes):
    """A case in the form that its family takes for extreme data, whose distribution is the same."""
    case = CASES[name]
    family = replace(case.family, **changes)
    return replace(case, family=family, phi=case.phi if excess is None else (family.scale.position(excess),))


STRETCHED = Scale().stretched(1e-3)
CASES |= {
    "huge poisson": reshaped("poisson", huge=True),
    "huge nbinom2": reshaped("nbinom2", huge=True),
    "huge probit": reshaped("probit", huge=True),
    "huge betabinomial": reshaped("betabinomial", 1 / 4, huge=True, scale=STRETCHED),
    "tiny beta": reshaped("beta", 1 / 9, scale=STRETCHED),
}
