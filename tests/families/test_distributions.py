"""Each family's density, cdf, sampler, means and derivatives agree with each other, and with SciPy."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from jsdm.families import FAMILIES, Ordinal, get_family
from jsdm.families.special import log_gamma_rest, log_gamma_rest_with_slope, log_multiset, log_multiset_with_slope
from tests.families.cases import CASES

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
ETA = np.linspace(-2.5, 2.5, 60)


def integral(case, eta, function, upto=np.inf):
    """The sum and integral of a function times the density, over the responses up to a limit."""

    def weighted(y):
        return function(y) * np.exp(case.family.logpdf(y, case.size, np.full(y.shape, eta), case.parameters))

    atoms = np.array([y for y in case.atoms if y <= upto])
    total = weighted(atoms).sum() if len(atoms) else 0.0
    if case.interval and upto > case.interval[0]:
        low, high = np.clip([case.interval[0], min(upto, case.interval[1])], -1e3, 1e3)
        # The double exponential rule, which copes with a density that is infinite at an end
        low, high, steps = np.arcsinh(low), np.arcsinh(high), np.linspace(-2.99, 2.99, 1500)
        share = special.expit(np.pi * np.sinh(steps))
        position = low + (high - low) * share
        speed = np.cosh(position) * (high - low) * share * (1 - share) * np.pi * np.cosh(steps)
        total += integrate.trapezoid(weighted(np.sinh(position)) * speed, steps)
    return total


def test_every_family_and_link_has_a_case():
    found = {(case.family.name, case.family.link_name) for case in CASES.values()}
    assert found == {(name, link) for name, kind in FAMILIES.items() for link in kind.links}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.twin])
def test_density_cdf_and_mean_are_scipys(name):
    case = CASES[name]
    y, twin, arguments = case.draw(ETA), case.twin(ETA), (case.size, ETA, case.parameters)
    assert case.family.logpdf(y, *arguments) == pytest.approx((twin.logpdf if case.interval else twin.logpmf)(y))
    for at in (y, y - 1, y + 0.4):
        assert case.family.cdf(at, *arguments) == pytest.approx(twin.cdf(at), abs=1e-8)
    assert case.family.mean(*arguments) * case.size == pytest.approx(twin.mean())


@every_case
@pytest.mark.parametrize("eta", [-0.6, 0.9])
def test_the_density_integrates_to_one_to_the_mean_and_to_the_cdf(case, eta):
    arguments = case.size, np.array([eta]), case.parameters
    assert integral(case, eta, np.ones_like) == pytest.approx(1, abs=1e-7)
    assert integral(case, eta, np.array) == pytest.approx(case.size * case.family.mean(*arguments)[0], abs=1e-6)
    for y in (-3, 0, 0.55, 1, 2.5):
        expected = integral(case, eta, np.ones_like, y)
        assert case.family.cdf(np.array([y]), *arguments)[0] == pytest.approx(expected, abs=1e-7)


@every_case
def test_draws_follow_the_cdf(case):
    eta = np.repeat(ETA, 150)
    y = case.draw(eta)
    below, upto = (case.family.cdf(at, case.size, eta, case.parameters) for at in (np.nextafter(y, -np.inf), y))
    assert case.family.valid(y, case.size).all()
    assert stats.kstest(np.random.default_rng(1).uniform(below, np.maximum(upto, below)), "uniform").pvalue > 0.001


@every_case
@pytest.mark.parametrize("variance", [0.0, 0.3, 6.0])
def test_the_marginal_mean_averages_the_mean(case, variance):
    eta, z = np.array([-4.0, 0.0, 1.5]), np.linspace(-10, 10, 801)
    means = case.family.mean(case.size, eta[:, None] + np.sqrt(variance) * z, case.parameters)
    expected = integrate.trapezoid(means * stats.norm.pdf(z), z)
    found = case.family.marginal_mean(case.size, eta, np.full(3, variance), case.parameters)
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-6)


@every_case
def test_derivatives_are_the_slopes_of_the_density(case):
    family, y, step = case.family, case.draw(ETA[::-1] / 2), 1e-5

    def parts(shifts):
        phi = [value + shift for value, shift in zip(case.parameters, shifts[1:])]
        expansion = family.expand(y, case.size, ETA + shifts[0], phi)
        return np.array([*expansion[:3], family.constant(y, case.size, phi)[0] + 0 * y])

    expansion = family.expand(y, case.size, ETA, case.parameters)
    (slope, parameters), constants = expansion.third_order(), family.constant(y, case.size, case.parameters)[1]
    found = [(expansion.d_logp, -expansion.curvature, slope, 0), *((*d, c) for d, c in zip(parameters, constants))]
    assert len(found) == 1 + len(case.phi) == 1 + len(family.parameters)
    for shifts, analytic in zip(step * np.eye(len(found)), found):
        numeric = (parts(shifts) - parts(-shifts)) / (2 * step)
        assert np.array(np.broadcast_arrays(*analytic, y)[:4]) == pytest.approx(numeric, rel=1e-5, abs=1e-6)


@every_case
def test_extreme_predictors_leave_everything_finite(case):
    y, eta = case.draw(np.zeros(40)), np.tile([-45.0, 45.0], 20)
    expansion = case.family.expand(y, case.size, eta, case.parameters)
    slope, parameters = expansion.third_order()
    assert all(np.isfinite(part).all() for part in [*expansion[:3], slope, *(p for d in parameters for p in d)])
    assert case.family.valid(case.draw(eta / 3), case.size).all()


@pytest.mark.parametrize(
    ("name", "phi", "limit", "left"),
    [
        ("nbinom2", [0.0], "poisson", []),
        ("nbinom1", [0.0], "poisson", []),
        ("zi_poisson", [0.0], "poisson", []),
        ("zi_nbinom2", [0.5, 0.0], "nbinom2", [0.5]),
        ("truncated_nbinom2", [0.0], "truncated_poisson", []),
        ("betabinomial", [0.0], "logit", []),
        ("student", [0.7, 0.0], "gaussian", [0.7]),
    ],
)
def test_a_limit_is_an_ordinary_point(name, phi, limit, left):
    family, case = get_family(name), CASES[limit]
    y = case.draw(ETA)

    def at(t):
        values = [*np.array([*phi[:-1], t])]
        slope = family.expand(y, case.size, ETA, values).third_order()[1][-1].logp
        return family.logpdf(y, case.size, ETA, values), slope + family.constant(y, case.size, values)[1][-1]

    assert at(0.0)[0] == pytest.approx(case.family.logpdf(y, case.size, ETA, [*np.array(left)]), abs=1e-7)
    assert at(1e-5)[1] / 1e-5 == pytest.approx(at(1e-4)[1] / 1e-4, rel=1e-3, abs=1e-3)


def test_composite_families_equal_their_definitions():
    def density(name, y):
        return np.exp(CASES[name].family.logpdf(np.array(y), 1, np.full(len(y), 0.4), CASES[name].parameters))

    mean, present, zi = np.exp(0.4), special.expit(0.4), np.sin(0.5) ** 2
    count, amount = stats.poisson(mean), CASES["gamma"].twin(0.4)
    assert density("truncated_poisson", [1.0, 4.0]) == pytest.approx(count.pmf([1, 4]) / count.sf(0))
    assert density("zi_poisson", [0.0, 4.0]) == pytest.approx([zi, 0] + (1 - zi) * count.pmf([0, 4]))
    assert density("delta_gamma", [0.0, 2.0]) == pytest.approx([1 - present, present * amount.pdf(2)])
    cumulative = stats.norm.cdf([-np.inf, 0, 0.64, 1.64, np.inf], 0.4)
    assert density("ordinal probit", [-1.0, 0.5, 2.0, 10.0]) == pytest.approx(np.diff(cumulative))
    zero, inside, one = np.diff(stats.logistic.cdf([-np.inf, -1, 1.56, np.inf], 0.4))
    inside *= stats.beta.pdf(0.3, np.exp(2) * present, np.exp(2) * (1 - present))
    assert density("ordered_beta", [0.0, 0.3, 1.0]) == pytest.approx([zero, inside, one])


@pytest.mark.parametrize("t", [0.0, 0.3, 0.8, 1.3, np.pi / 2])
@pytest.mark.parametrize("phi", [0.05, 1.0, 30.0])
def test_the_tweedie_series_equals_the_whole_sum(t, phi):
    family, y, j = get_family("tweedie"), np.geomspace(1e-3, 60, 12), np.arange(1, 23000)[:, None]
    power = family.parameters[1].value(t)
    number = stats.poisson.logpmf(j, 2 ** (2 - power) / (phi * (2 - power)))
    amount = stats.gamma.logpdf(y, j * (2 - power) / (power - 1), scale=phi * (power - 1) * 2 ** (power - 1))
    found = family.logpdf(y, 1, np.full(12, np.log(2)), [np.log(phi), np.array(t)])
    assert found == pytest.approx(special.logsumexp(number + amount, axis=0), rel=1e-9, abs=1e-8)


def test_a_far_ordinal_class_keeps_its_digits():
    found = Ordinal("probit", (0.0, 1.0, 2.0)).logpdf(
        np.array([0.0, 1, 2]), 1, np.array([50.0, -50, -50]), [np.ones(1)]
    )
    assert found == pytest.approx(stats.norm.logsf([50, 50, 51]))


def test_the_rest_of_log_gamma_is_scipys_and_tends_to_stirlings():
    x = np.geomspace(1e-12, 1e4, 200)
    first, second, third = (x ** (k + 1) * special.polygamma(k, x) for k in range(3))
    whole = np.array([special.gammaln(x), first, first + second, first + 3 * second + third])
    expected = whole - x * (np.log(x) + np.arange(-1, 3)[:, None])
    assert log_gamma_rest(x) == pytest.approx(expected, rel=1e-9, abs=1e-8)
    assert np.array(log_gamma_rest_with_slope(x)) == pytest.approx(expected[:2], rel=1e-9, abs=1e-9)
    limit = [0.5 * np.log(2 * np.pi / 1e14), -0.5, 0, 0]
    assert log_gamma_rest(np.array(1e14)) == pytest.approx(limit, abs=1e-12)
    assert log_gamma_rest_with_slope(np.array(1e14)) == pytest.approx(limit[:2], abs=1e-12)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 9, 300, 5000])
def test_log_multiset_is_its_sum(count):
    r, j = np.geomspace(1e-8, 1e10, 50), np.arange(count)[:, None]
    share = j / (r + j)
    spread = share * r / (r + j)
    expected = np.sum([np.log((r + j) / (1 + j)), r / (r + j), spread, spread * (2 * share - 1)], axis=1)
    assert log_multiset(np.full(50, float(count)), r) == pytest.approx(expected, rel=1e-10, abs=1e-8)
    assert np.array(log_multiset_with_slope(count, r)) == pytest.approx(expected[:2], rel=1e-10, abs=1e-10)


def test_link_residuals_follow_their_formulas():
    m, trigamma, logit = 0.4, lambda x: special.polygamma(1, x), np.pi**2 / 3
    expected = {
        "gaussian": 0,
        "lognormal": 0,
        "cloglog": logit / 2,
        "truncated_poisson": np.log(1 + 1 / m),
        "zi_nbinom2": np.log(1 + 1 / m + 0.64),
        "nbinom1": np.log(1 + 5 / m),
        "gamma": trigamma(np.e),
        "tweedie": np.log(1 + np.exp(0.2) * m ** (get_family("tweedie").parameters[1].value(0.9) - 2)),
        "beta": trigamma(9 * m) + trigamma(9 * (1 - m)),
        "betabinomial": trigamma(4 * m) + trigamma(4 * (1 - m)) + logit,
        "student": np.exp(-0.6) * 6.25 / 4.25,
        "delta_gamma": logit + trigamma(np.e),
        "delta_lognormal": logit + 0.36,
        "ordinal probit": 1,
        "ordinal logit": logit,
    }
    found = {name: float(CASES[name].family.link_residual(np.array(m), CASES[name].parameters)) for name in expected}
    assert found == pytest.approx({name: float(value) for name, value in expected.items()})
    assert get_family("student").link_residual(np.array(m), [np.array(1.0), np.array(0.8)]) == np.inf
