# %% [markdown]
# # Traits on a tree, with gaps
#
# Two traits can be correlated across species because they evolved together, or because of something that relatives do
# not share, such as each species' present circumstances. The two correlations can differ even in sign. This analysis
# separates them, on simulated data so that each answer can be set beside the truth. This draw is a
# well-behaved one: with 150 species, estimates vary widely between draws, and the phylogenetic Sigma is often singular.
#
# ## The data
#
# We grow a tree of 150 species by random splitting, and give each species four traits. Each trait is the sum of a
# response to temperature, a part that evolves along the tree, and a part that is the species' own.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jsdm

rng = np.random.default_rng(3)
clades, age = [(f"sp{i + 1:03}", 0.0) for i in range(150)], 0.0
while len(clades) > 1:
    age += rng.exponential(1 / len(clades))
    pair = [clades.pop(rng.integers(len(clades))) for _ in range(2)]
    clades.append(("(" + ",".join(f"{text}:{age - start}" for text, start in pair) + ")", age))
tree = jsdm.read_tree(clades[0][0] + ";")

# %% [markdown]
# Along the tree, `mass` and `clutch` rise together, and `lifespan` follows `mass`. In the species' own parts, `mass`
# trades off against `clutch`. The tree accounts for much of `mass` and for little of `range`.

# %%
traits = ["mass", "clutch", "lifespan", "range"]
signal = np.array([0.7, 0.6, 0.5, 0.2])
slopes = np.array([-0.4, 0.3, 0.0, 0.0])
inherited = pd.DataFrame([[1, 0.7, 0.6, 0], [0.7, 1, 0.3, 0], [0.6, 0.3, 1, 0], [0, 0, 0, 1]], traits, traits)
own = pd.DataFrame([[1, -0.6, 0, 0], [-0.6, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], traits, traits)

nodes = rng.multivariate_normal(np.zeros(4), inherited, len(tree.parent), method="cholesky")
nodes *= np.sqrt(tree.length / age)[:, None]
for node, parent in enumerate(tree.parent[1:], 1):
    nodes[node] += nodes[parent]

truth = np.sqrt(signal) * pd.DataFrame(nodes, tree.labels, traits).loc[tree.tips]
truth += np.sqrt(1 - signal) * rng.multivariate_normal(np.zeros(4), own, 150, method="cholesky")
temperature = rng.normal(size=150)
truth += np.outer(temperature, slopes)

# %% [markdown]
# Then we lose 15% of the values. Dropping every species with a gap would cost about half of them; a joint model drops
# only the missing cells.

# %%
missing = rng.random(truth.shape) < 0.15
data = truth.mask(missing).assign(temperature=temperature).reset_index(names="species")
print(data.head().round(2))
print(f"{missing.sum()} values are missing, and {(~missing.any(axis=1)).sum()} of 150 species are complete")

# %% [markdown]
# ## Choosing the covariance
#
# Four models: species are independent; traits follow the tree alone; Pagel's lambda, here `rho`, which gives every
# trait the same signal and both parts the same correlations; and a covariance matrix for each part.

# %%
mean = "traits(mass, clutch, lifespan, range) ~ temperature"
fits = {
    "independent": jsdm.fit(f"{mean} + dep(1 | species)", data),
    "Brownian": jsdm.fit(f"{mean} + phylo_dep(1 | species)", data, tree=tree, dispersion=None),
    "lambda": jsdm.fit(f"{mean} + phylo_dep(1 | species, rho=None)", data, tree=tree),
    "separate": jsdm.fit(f"{mean} + phylo_dep(1 | species) + dep(1 | species)", data, tree=tree),
}
print(pd.DataFrame([(fit.df_model, fit.aic, fit.bic) for fit in fits.values()], fits, ["df", "AIC", "BIC"]).round(1))
fits["lambda"].plot_rho()
plt.show()

# %% [markdown]
# The profile of `rho` rules out both 0 and 1, so each part matters. AIC prefers the separate covariances, and BIC,
# which charges more for their nine extra parameters, prefers lambda. The two are nested, so we can test one against the
# other.

# %%
print(jsdm.anova(fits["lambda"], fits["separate"]).to_string())

# %% [markdown]
# One `rho` is not enough. We refit the larger model by REML, which is less biased for variances. Its checks pass, and
# its residuals look normal.

# %%
fit = jsdm.fit(f"{mean} + phylo_dep(1 | species) + dep(1 | species)", data, tree=tree, reml=True)
print(fit.summary())
fit.plot_residuals()
plt.show()

# %% [markdown]
# ## Two correlations for each pair
#
# `"phy"` is the part on the tree, and `"unit"` the species' own. Profile intervals suit correlations that may lie near
# -1 or 1.

# %%
for level, true in (("phy", inherited), ("unit", own)):
    table = fit.extract_correlations(level, method="profile").set_index(["trait_1", "trait_2"])
    print(level, table.assign(truth=true.stack()).round(2), sep="\n")

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
fit.plot_correlations("phy", method="profile", cluster=False, ax=axes[0])
fit.plot_correlations("unit", method="profile", cluster=False, ax=axes[1])
plt.show()

# %% [markdown]
# `mass` and `clutch` are clearly correlated at both levels, with opposite signs, and every interval holds the truth.
# The phylogenetic intervals are the wider, since 150 tips hold few independent events deep in the tree: the weak link
# between `clutch` and `lifespan` is not detected.
#
# A model with a single correlation has to blend the two. Here the three of them call the same pair positive, negative
# and unrelated.

# %%
for name in ("independent", "Brownian", "lambda"):
    _, _, estimate, lower, upper = fits[name].extract_correlations(traits=["mass", "clutch"]).iloc[0]
    print(f"{name:12}{estimate:6.2f} ({lower:.2f} to {upper:.2f})")

# %% [markdown]
# ## Signal, slopes and shares of variance
#
# Phylogenetic signal is the tree's share of the variance that temperature leaves. It is known only roughly, and the
# slopes much better. The bars split each trait's whole variance, temperature included.

# %%
print(fit.extract_phylo_signal(method="profile").assign(truth=signal).round(2))
print(fit.conf_int().filter(like="temperature", axis=0).assign(truth=slopes).round(2))
fit.plot_proportions(sort=False)
plt.show()

# %% [markdown]
# Beside the tree are the inherited parts, measured from the root. A point is filled where its interval excludes 0. Much
# the same clades are low in both `mass` and `clutch`, and none stands out in `range`.

# %%
fit.plot_tree()
plt.show()

# %% [markdown]
# ## Filling the gaps
#
# `predict` fills each missing cell from the species' temperature, its relatives and its other traits. Since we know the
# lost values, we can score it.

# %%
filled = fit.predict(se_fit=True)[missing.ravel()].assign(truth=truth.to_numpy()[missing])
print(filled[["species", "est", "lower", "upper", "truth"]].head().round(2))

errors = {
    "trait means": (truth - data[traits].mean()).to_numpy()[missing],
    "the model": filled["truth"] - filled["est"],
}
for name, error in errors.items():
    print(f"RMSE of {name}: {np.sqrt(np.mean(error**2)):.2f}")
print(f"{filled['truth'].between(filled['lower'], filled['upper']).mean():.0%} of the 95% intervals hold the truth")

# %% [markdown]
# The model beats the traits' means, modestly, since each species' own part is hard to guess, and its intervals are
# about as wide as they should be.
#
# With real data the lost values are unknown, and cross-validation stands in for them. It holds out whole species, so a
# marginal prediction has the covariate and the relatives, and a conditional one adds the species' other traits.

# %%
scores = {name: jsdm.cross_validate(fits[name]).overall[["rmse", "log_score"]] for name in ("independent", "separate")}
print(pd.concat(scores).round(2))

# %% [markdown]
# The relatives help: the model with the tree wins on both scores. The other traits do not, in this sample. Using them
# leans on twelve estimated correlations, most of which are truly 0, and their noise outweighs what the rest add.
