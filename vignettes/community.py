# %% [markdown]
# # A community survey, from its tables to its figures
#
# Borcard and Legendre (1994) counted 35 species of oribatid mites in 70 cores from a mat of moss, 2.5 m by 10 m, at the
# edge of a lake in Quebec. Which species follow water and the density of the substrate? Which occur together for other
# reasons, and does that help to predict them?

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import jsdm

DATA = next(path for path in (Path("vignettes/data"), Path("data")) if path.exists())
counts = jsdm.read_table(DATA / "mite_abundance.csv")
mites = counts.merge(jsdm.read_table(DATA / "mite_environment.csv"), on="site")
species = list(counts.columns.drop("site"))
print(
    f"{(counts[species] == 0).mean(axis=None):.0%} of the counts are 0; the largest is {counts[species].max(axis=None)}"
)

# %% [markdown]
# ## Choosing a family
#
# Each species gets its own response to water content, substrate density and microtopography (blanket or hummock). Two
# latent axes stand for whatever else the species share. `unique=False` keeps the Poisson model from adding a random
# effect to each cell, so that we see the families as they are.

# %%
environment = "traits(all_of(species)) ~ scale(WatrCont) + scale(SubsDens) + Topo"
fits = {
    family: jsdm.fit(f"{environment} + latent(1 | site, d=2, unique=False)", mites, family=family)
    for family in ("poisson", "nbinom2", "nbinom1")
}
print(pd.DataFrame({name: {"AIC": fit.aic, "verdict": fit.check().status} for name, fit in fits.items()}).T)

# %% [markdown]
# Both negative binomials beat the Poisson by over 1,500 in AIC. `nbinom1`, whose variance grows in proportion to the
# mean, is some 40 better than `nbinom2`. Quantile residuals, which are standard normal under the right model, show why
# the Poisson fails: their tails are far too long. Those of `nbinom1` follow the line, with no trend.

# %%
figure, axes = plt.subplots(2, 3, figsize=(10, 6.5), layout="constrained")
for row, family in zip(axes, ("poisson", "nbinom1")):
    fits[family].plot_residuals(ax=row)
    row[0].set_ylabel(f"Quantile residual, {family}")
plt.show()

# %% [markdown]
# ## Choosing the rank

# %%
ranks = jsdm.select_lv(f"{environment} + latent(1 | site)", mites, d=4, family="nbinom1")
print(ranks)
ranks.plot()
plt.show()

# %% [markdown]
# Every criterion rejects independent species (rank 0). Beyond that they differ: BIC prefers one axis, with two close
# behind, while AICc prefers three and AIC four. We keep two, which lies between them and can be drawn.

# %%
fit = ranks.fits[2]
print(fit.summary())

# %% [markdown]
# ## What the environment does
#
# Over half of the species clearly decline with water content, and seven, led by Trimalc2, increase. More species prefer
# hummocks than blankets. A point is filled where its interval excludes 0.

# %%
fit.plot_coefficients()
plt.show()

# %% [markdown]
# The same slopes on the scale of counts, and summed into the number of species expected in a core. The other covariates
# are held at typical values, which the grey observations are not.

# %%
fit.plot_response("WatrCont", traits=["ONOV", "SUCT", "LRUG"])
fit.plot_richness("WatrCont")
plt.show()

# %% [markdown]
# ## What is left
#
# With the covariates in the model, the biplot is an ordination of what they do not explain. Points are cores, and
# species whose arrows point the same way tend to be abundant in the same cores. Most point to the right, so cores on
# that side hold more of most species than their covariates predict.

# %%
fit.plot_ordination(colour="Shrub")
plt.show()

# %% [markdown]
# Two species can occur together because they like the same conditions, or for reasons that the covariates miss. The
# first heatmap shows the former, and splits the species into a large group of dry moss and a small one of wet moss. The
# second shows the latter, where four in five of the clear correlations are positive. They need not be interactions: a
# covariate that nobody measured would give the same picture.

# %%
fit.plot_correlations(kind="environment")
fit.plot_correlations()
plt.show()

pairs = fit.extract_correlations()
positive, negative = (pairs["lower"] > 0).sum(), (pairs["upper"] < 0).sum()
print(f"Of {len(pairs)} pairs, {positive} are clearly positive and {negative} clearly negative")

# %% [markdown]
# ## How much each part explains
#
# Averaged over species, the three covariates explain a little under half of the variance on the log scale, and water
# most of that. The latent axes (`site`) take nearly a fifth. The rest is each species' own noise.

# %%
groups = {"water": ["WatrCont"], "substrate": ["SubsDens", "Topo"]}
print(fit.extract_proportions(groups).groupby("component", sort=False)["proportion"].mean().round(2))
fit.plot_proportions(groups)
plt.show()

# %% [markdown]
# ## Do the other species help to predict one?
#
# We reduce the counts to presences and hold out a tenth of the cores at a time. A marginal prediction knows only a
# held-out core's covariates. A conditional one also knows which of the other 34 species were found there.

# %%
presences = mites.assign(**(mites[species] > 0).astype(int))
occurrence = jsdm.fit(f"{environment} + latent(1 | site, d=2)", presences, family="binomial")
validation = jsdm.cross_validate(occurrence, folds=10)
print(validation.overall.round(3))

gain = validation.conditional["log_score"] - validation.marginal["log_score"]
print(f"Conditioning improves the log score of {(gain > 0).sum()} of {len(gain)} species")

# %% [markdown]
# Conditional predictions win on every score, though by little on the log score, which punishes overconfidence.
#
# Random folds leave each held-out core with neighbours in the training data. Holding out whole blocks of the mat is a
# harder test. Every score worsens, and conditioning, though it still ranks the cores better (AUC), no longer improves
# the log score. A species confined to one block cannot be learnt without it, hence the warning.

# %%
print(jsdm.cross_validate(occurrence, folds=5, blocks=["x", "y"]).overall.round(3))

# %% [markdown]
# ## A map
#
# That drop suggests that what the covariates miss has a spatial pattern. `spatial_latent` makes each axis a smooth
# field over a mesh, at the cost of one parameter, the range.

# %%
mesh = jsdm.make_mesh(mites, ["x", "y"], cutoff=0.4)
spatial = jsdm.fit(f"{environment} + spatial_latent(1 | coords, d=2)", mites, family="nbinom1", mesh=mesh)
field = spatial.source_strength()
lower, upper = field.conf_int(parm="range", method="wald")
print(f"AIC {spatial.aic:.0f}, against {fit.aic:.0f} for independent cores")
print(f"Range {field.range:.1f} m, 95% interval {lower:.1f} to {upper:.1f}")
print(spatial.check())
spatial.plot_field(mesh=True)
plt.show()

# %% [markdown]
# The spatial model is better by over 50 in AIC, and its first axis runs along the mat. Since water content changes in
# that direction too, the field and the covariate compete for the same pattern, and the slopes should be compared.

# %%
slopes = pd.DataFrame({"independent": fit.fe_params, "spatial": spatial.fe_params}).filter(like="WatrCont", axis=0)
print("Median size of the slopes on water content", slopes.abs().median().round(2).to_dict())

# %% [markdown]
# The field halves them. Much of what the first model credited to water could belong to anything else that changes along
# the mat, and a paper on these mites should report both fits.
