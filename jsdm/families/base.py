"""What every response family provides.

Arguments broadcast against each other: `y` is the response, `size` the number of trials (1 where there are none),
`eta` the linear predictor, and `phi` a sequence with one array for each of the family's parameters, on the
optimiser's scale.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.families.averaging import normal_average
from jsdm.families.links import LINKS, Link

Phi = Sequence[Array]


class Derivatives(NamedTuple):
    """The derivatives of an expansion's three parts in one parameter."""

    logp: Cells
    d_logp: Cells
    curvature: Cells


class Expansion(NamedTuple):
    """The log-density to second order in eta, without the part that does not depend on eta.

    `d_logp` is the first derivative and `curvature` the negated second. `third_order()` gives the curvature's
    derivative in eta and the `Derivatives` in each parameter; the engine asks for them only at the mode.
    """

    logp: Array
    d_logp: Array
    curvature: Array
    third_order: Callable[[], tuple[Cells, list[Derivatives]]]


@dataclass(frozen=True)
class Parameter:
    """A parameter of a family, besides its mean.

    Attributes
    ----------
    name
        What users see.
    value
        Maps the optimiser's unconstrained scale to what users see.
    shared
        Whether all traits share it by default.
    dispersion
        Whether the `dispersion` option governs it.
    limit
        Set when the sign is immaterial and 0 is a boundary that the fit may reach: the name of that boundary.
    has_units
        Whether it is in the units of the linear predictor.
    bounds
        The range of `value`, which intervals respect.
    cumulative
        Whether users see `value` added to what they see of the family's previous parameter, as for ordered cutpoints.
    scatter
        Whether it sets the scatter of a continuous response, whose density has no bound as the scatter vanishes.
    tested
        Whether it is shared only as far as the data support that, under ``dispersion="auto"``.
    needs
        A response without which a trait's own value of it would run off to infinity.
    beside_next
        Gives what users see from `value` and the value of the family's next parameter, if that enters into it.
    """

    name: str
    value: Callable[[Array], Array]
    shared: bool = False
    dispersion: bool = True
    limit: str = ""
    has_units: bool = False
    bounds: tuple[float, float] = (0.0, np.inf)
    cumulative: bool = False
    scatter: bool = False
    tested: bool = False
    needs: float | None = None
    beside_next: Callable[[Array, Array], Array] | None = None


@dataclass(frozen=True)
class Family(ABC):
    """A distribution for one cell, given its linear predictor."""

    link_name: str

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    support: ClassVar[str]
    """The valid responses, in words."""
    has_zeros: ClassVar[bool] = False
    """Whether a zero becomes certain as eta falls, so that rare traits may have no finite estimates."""
    has_trials: ClassVar[bool] = False
    normal: ClassVar[bool] = False
    """Whether the response is normal on the link scale, so that a term's variance for each cell can replace sigma."""
    bimodal: ClassVar[bool] = False
    """Whether a response may be explained or written off, which can give the random effects two modes."""

    @property
    def categorical(self) -> bool:
        """Whether each response is one draw from a few classes, as for Bernoulli and ordinal traits."""
        return False

    @property
    def overdispersed(self) -> bool:
        """Whether a random effect for each cell would duplicate the family's own variance."""
        return self.categorical or any(parameter.dispersion for parameter in self.parameters)

    @property
    def can_be_absent(self) -> bool:
        """Whether zero has a probability of its own."""
        return self.has_zeros and bool(np.all(self.valid(np.zeros(1), 1)))

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return ()

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list["Family"]:
        """The form of the family for each of some traits, given their responses as rows.

        `shared` says whether they are to share their parameters.
        """
        return [self] * len(y)

    @abstractmethod
    def valid(self, y: Array, size: Cells) -> Array:
        """Whether each response lies in the family's range."""

    def amounts(self, y: Array) -> Array | None:
        """Which responses tell of the dispersion, if only some do."""
        return None

    @abstractmethod
    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        """The part of the log-density that depends on eta, with its derivatives."""

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        """The rest of the log-density, and its derivative in each parameter."""
        return 0.0, [0.0] * len(self.parameters)

    @abstractmethod
    def start(self, y: Array, size: Cells) -> Array:
        """The response on the scale of eta, kept finite: a first guess at the linear predictor."""

    def start_parameters(self, spread: Array) -> list[Any]:
        """First guesses at the parameters, from the unexplained standard deviation of `start` in each trait."""
        return []

    def start_from(self, y: Array, size: Cells, observed: Array, spread: Array) -> list[Any]:
        """`start_parameters`, for a family whose parameters depend on the magnitude of the responses, given as rows."""
        return self.start_parameters(spread)

    def mean(self, size: Cells, eta: Array, phi: Phi) -> Array:
        """The expected response; a proportion where there are trials."""
        return self.link.inverse(eta)

    def marginal_mean(self, size: Cells, eta: Array, variance: Cells, phi: Phi) -> Array:
        """The `mean`, averaged over a normal distribution of the predictor."""
        if self.link_name == "identity" or not np.any(variance):
            return self.mean(size, eta, phi)
        if self.link_name != "log":
            return normal_average(lambda value: self.mean(size, value, phi), eta, variance)
        growth = np.exp(eta + 0.5 * variance)
        if type(self).mean is Family.mean:
            return growth

        def bounded(value: Array) -> Array:
            return self.mean(size, value, phi) / (1 + np.exp(value))

        # Multiplying a normal density by exp(eta) only shifts and scales it.
        return normal_average(bounded, eta, variance) + growth * normal_average(bounded, eta + variance, variance)

    @abstractmethod
    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        """The probability of a response no greater than y, for any real y."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        """One draw for each eta."""

    @abstractmethod
    def link_residual(self, mean: Array, phi: Phi) -> Any:
        """The variance that the family adds on the link scale, at a trait's mean fitted response."""

    def logpdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        """The whole log-density."""
        return self.expand(y, size, eta, phi).logp + self.constant(y, size, phi)[0]


def is_count(y: Array) -> Array:
    """Whether each value is a whole number, zero or more."""
    return (y >= 0) & (y == np.floor(y))


def square(t: Array) -> Array:
    """A positive quantity whose limit of zero is the ordinary point t = 0."""
    return t * t + 1e-10


def inverse_square(t: Array) -> Array:
    """A positive quantity whose limit of infinity is the ordinary point t = 0."""
    return 1 / square(t)


def concentration(t: Array) -> Array:
    """A shape that stops at a million for t = 0, beyond which differences of log-gamma functions are mostly noise."""
    return 1 / (t * t + 1e-6)


CONCENTRATION = Parameter("phi", concentration, limit="the limit of no scatter", scatter=True)
