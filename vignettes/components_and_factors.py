# %% [markdown]
# # Principal components and factors
#
# Both methods trade many correlated variables for a few axes. Principal components keep as much of the *variance* as
# they can, and assume nothing. Factors are a model of the *correlations*: each variable is a mix of a few common causes
# and noise of its own.
#
# ## Components
#
# The first table has three rates of arrest and the urban share of the population in 50 US states (McNeil 1977).

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jsdm

DATA = next(p for p in (Path("vignettes/data"), Path("data")) if p.exists())
states = pd.read_csv(DATA / "usarrests.csv", index_col="State")
components = jsdm.pca(states)
print(components.summary())

# %% [markdown]
# Two components hold 87% of the variance. The first rises with all three kinds of arrest, and the second mostly with
# the urban share. In the biplot, a state that lies far along an arrow is high in that variable.

# %%
components.plot_biplot()
plt.show()

# %% [markdown]
# `pca` standardises the variables unless told not to. Left in their own units, the one with the largest numbers takes
# the first component for itself.

# %%
raw = jsdm.pca(states, scale=False)
print(pd.DataFrame({"standardised": components.contributions["PC1"], "raw": raw.contributions["PC1"]}).round(1))

# %% [markdown]
# ## Regression on components
#
# Components are uncorrelated, so dropping one leaves the coefficients of the others as they were. With all of them the
# fit is ordinary least squares. The slopes come back in the units of the variables.

# %%
predictors = jsdm.pca(states.drop(columns="Murder"))
for count in (1, 2, 3):
    regression = predictors.regress(states["Murder"], count)
    print(f"{count} of 3: R2 = {regression.rsquared:.3f}, slopes {regression.slopes.round(3).to_dict()}")

# %% [markdown]
# Components are chosen without a look at the response, so even the smallest may improve the fit.
#
# ## Factors
#
# Four variables identify only one factor, so we turn to the 14 most widespread oribatid mites in 70 cores of peat moss
# (Borcard and Legendre 1994), as logarithms of their counts plus one. Before reading any loadings, ask whether there
# is anything to factor.

# %%
counts = pd.read_csv(DATA / "mite_abundance.csv", index_col="site")
mites = np.log1p(counts[(counts > 0).sum().nlargest(14).index])
plain = jsdm.factor_analysis(mites, 3, method="principal")
print(
    f"KMO {plain.kmo.overall:.2f}, Bartlett's p {plain.bartlett.pvalue:.1g}, eigenvalues above 1: {plain.kaiser_count}"
)
print("Parallel analysis:", jsdm.select_rank(mites, criterion="parallel").rank)
plain.plot_scree()
plt.show()

# %% [markdown]
# A KMO above 0.6 and a small p-value say that there is. Counting eigenvalues above 1 tends to be generous, as chance
# alone lifts some over that line; parallel analysis allows for it. We take two factors.
#
# Each method has its own aim. Principal components claim the most variance, minimum residual comes nearest to the
# correlations, and maximum likelihood brings a test, which says here that two factors leave some structure over.

# %%
fits = {method: jsdm.factor_analysis(mites, 2, method) for method in ("principal", "minres", "ml")}
figures = {name: [fit.communalities.mean(), fit.residual_sum_of_squares] for name, fit in fits.items()}
print(pd.DataFrame(figures, ["mean communality", "squared residuals"]).round(3))
print(f"p = {fits['ml'].pvalue:.1g}")

# %% [markdown]
# ## Rotation
#
# Turning the axes changes no fitted correlation, so we may turn them to where each species loads on few. Varimax keeps
# the factors uncorrelated. Promax and oblimin let them correlate.

# %%
_, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
for ax, rotation in zip(axes, (None, "varimax")):
    jsdm.factor_analysis(mites, 2, rotation=rotation).plot_loadings(ax=ax).set_title(rotation or "unrotated")
plt.show()

oblique = jsdm.factor_analysis(mites, 2, rotation="oblimin")
print(oblique.summary())

# %% [markdown]
# Scores place each core on the factors, where they can be set beside what else was measured.

# %%
environment = pd.read_csv(DATA / "mite_environment.csv", index_col="site").select_dtypes("number")
print(oblique.scores().apply(environment.corrwith).round(2))

# %% [markdown]
# ## Gaps
#
# With 5% of the cells gone at random, half of the rows are incomplete. The full likelihood uses all that is left.

# %%
holed = mites.mask(np.random.default_rng(0).random(mites.shape) < 0.05)
for missing in ("complete", "pairwise", "full"):
    fit = jsdm.factor_analysis(holed, 2, missing=missing)
    shift = (fit.correlation - fits["ml"].correlation).abs().mean(axis=None)
    print(f"{missing:9} {fit.n_obs} rows; correlations move by {shift:.3f} on average")
