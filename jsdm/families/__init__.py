"""Response families: log-density, derivatives, cdf, sampler and link residual."""

from typing import Any

from jsdm.errors import JsdmError, listing, suggestion
from jsdm.families.base import Family
from jsdm.families.binomial import Binomial
from jsdm.families.counts import NegativeBinomial1, NegativeBinomial2, Poisson
from jsdm.families.gaussian import Gaussian

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Poisson, NegativeBinomial2, NegativeBinomial1, Binomial)
}
_STATSMODELS = {"negativebinomial": "nbinom2"}


def get_family(family: Any, link: str | None = None) -> Family:
    """The family with this name, or with the name and link of a statsmodels family."""
    if type(family).__module__.startswith("statsmodels.") and hasattr(family, "link"):
        link = link or type(family.link).__name__.lower()
        family = _STATSMODELS.get(type(family).__name__.lower(), type(family).__name__)
    if not isinstance(family, str) or family.lower() not in FAMILIES:
        raise JsdmError(f"There is no family {family!r}. {suggestion(family, FAMILIES)}")
    kind = FAMILIES[family.lower()]
    if link is not None and link not in kind.links:
        raise JsdmError(f"The {kind.name} family has no {link!r} link. Use {listing(kind.links)}.")
    return kind(link or kind.links[0])
