"""Response families: log-density, derivatives, cdf, sampler and link residual."""

from typing import Any

from jsdm.errors import JsdmError, listing, suggestion
from jsdm.families.base import Family
from jsdm.families.continuous.delta import DeltaGamma, DeltaLognormal
from jsdm.families.continuous.gaussian import Gaussian
from jsdm.families.continuous.positive import Gamma, Lognormal
from jsdm.families.continuous.student import Student
from jsdm.families.continuous.tweedie import Tweedie
from jsdm.families.counts.inflated import ZeroInflatedNegativeBinomial2, ZeroInflatedPoisson
from jsdm.families.counts.poisson import NegativeBinomial1, NegativeBinomial2, Poisson
from jsdm.families.counts.truncated import TruncatedNegativeBinomial2, TruncatedPoisson
from jsdm.families.ordinal import Ordinal
from jsdm.families.proportions.beta import Beta, BetaBinomial, OrderedBeta
from jsdm.families.proportions.binomial import Binomial

# In the order in which an error suggests them: those that take fewer values come first.
_KINDS: tuple[type[Family], ...] = (
    *(Binomial, Poisson, NegativeBinomial2, NegativeBinomial1, ZeroInflatedPoisson, ZeroInflatedNegativeBinomial2),
    *(TruncatedPoisson, TruncatedNegativeBinomial2, BetaBinomial, Beta, OrderedBeta, Gamma, Lognormal, Tweedie),
    *(DeltaGamma, DeltaLognormal, Gaussian, Student, Ordinal),
)
FAMILIES = {kind.name: kind for kind in _KINDS}
# What statsmodels, gllvm and gllvmTMB call some of them, with the link that the name implies.
_ALIASES = {
    "negativebinomial": ("nbinom2", None),
    "negative.binomial": ("nbinom2", None),
    "negative_binomial": ("nbinom2", None),
    "ordinal_probit": ("ordinal", "probit"),
    "ordinal_logit": ("ordinal", "logit"),
}


def get_family(family: Any, link: str | None = None) -> Family:
    """The family with this name, or with the name and link of a statsmodels family."""
    if type(family).__module__.startswith("statsmodels.") and hasattr(family, "link"):
        family, link = type(family).__name__, link or type(family.link).__name__.lower()
    name, implied = _ALIASES.get(str(family).lower(), (str(family).lower(), None))
    if not isinstance(family, str) or name not in FAMILIES:
        raise JsdmError(f"There is no family {family!r}. {suggestion(family, FAMILIES)}")
    kind = FAMILIES[name]
    links = (implied,) if implied else kind.links
    if link is not None and link not in links:
        raise JsdmError(f"The {family.lower()} family has no {link!r} link. Use {listing(links)}.")
    return kind(link or links[0])
