# %% [markdown]
# # Species correlations from a few factors
#
# Twelve species have 78 variances and covariances, and fifty have 1,275. A factor model writes them all as
# `Lambda Lambda' + Psi`: each species responds to a few unmeasured gradients, and has some noise of its own. With two
# gradients that takes three numbers for each species.
#
# The data are simulated, after the tutorial "Latent variables and species correlations" (Tidy Ecology, 2026): 200
# plots, two measured covariates and two hidden factors. So every estimate can be set beside the truth.

# %%
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jsdm

DATA = next(p for p in (Path("vignettes/data"), Path("data")) if p.exists())
plots = pd.read_csv(DATA / "simulated_community.csv")
truth = pd.read_csv(DATA / "simulated_community_truth.csv", index_col="species")

loadings = truth[["loading1", "loading2"]].to_numpy()
sigma = loadings @ loadings.T + np.diag(truth["uniqueness"])
true_correlation = sigma / np.sqrt(np.outer(sigma.diagonal(), sigma.diagonal()))


def residuals_of(table):
    design = table[["moisture", "openness"]].assign(intercept=1).to_numpy()
    return table[truth.index] - design @ np.linalg.lstsq(design, table[truth.index])[0]


def distance(one, other):
    """The root mean square difference between the correlations of pairs of species."""
    return np.sqrt(np.mean((np.asarray(one) - np.asarray(other))[np.tril_indices(12, -1)] ** 2))


residuals = residuals_of(plots)
fit = jsdm.factor_analysis(residuals, 2)
print(fit.summary())

# %% [markdown]
# A formula fits the covariates and the factors in one step, and gives the same correlations. That is the way to go
# for counts or presences, and for intervals.

# %%
joint = jsdm.fit("traits(sp01:sp12) ~ 1 + moisture + openness + latent(1 | .row, d=2, unique=True)", plots)
print(f"The two differ by {distance(joint.extract_Sigma().R, fit.correlation):.6f}")

# %% [markdown]
# ## The axes are arbitrary
#
# Turn the loadings through any angle, and `Lambda Lambda'` stays as it was. The data cannot prefer one angle, so the
# sign or size of one loading is no finding. The correlations are, and so is where species lie relative to each other.

# %%
turned = loadings @ [[np.cos(0.7), np.sin(0.7)], [-np.sin(0.7), np.cos(0.7)]]
print("Same covariance:", np.allclose(turned @ turned.T, loadings @ loadings.T))

_, ax = plt.subplots(figsize=(5, 5), layout="constrained")
ax.quiver(*loadings.T, *(turned - loadings).T, angles="xy", scale_units="xy", scale=1, width=0.004, color="grey")
ax.scatter(*loadings.T, label="as simulated")
ax.scatter(*turned.T, marker="s", label="turned by 0.7 radians")
ax.set(xlabel="Loading on factor 1", ylabel="Loading on factor 2", aspect="equal")
ax.legend(loc="center", frameon=False)
plt.show()

# %% [markdown]
# ## How many factors?
#
# We fit one to six, and also score 70 plots with fits to the other 130. Spare factors tend to seize on a single
# species and leave it no noise. jsdm warns of these Heywood cases; here we count them instead.

# %%
warnings.filterwarnings("ignore", ".*Heywood")
held = plots.sample(70, random_state=0)
training, testing = residuals_of(plots.drop(held.index)), residuals_of(held)
rows = {}
for rank in range(1, 7):
    fit = jsdm.factor_analysis(residuals, rank)
    rows[rank] = {
        "chi2": fit.statistic,
        "df": fit.df,
        "p": fit.pvalue,
        "held-out": 70 * jsdm.factor_analysis(training, rank).score(testing),
        "from the sample": distance(fit.correlation, fit.sample_correlation),
        "from the truth": distance(fit.correlation, true_correlation),
        "Heywood": len(fit.heywood),
    }
table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("factors")
print(table.round(4).to_string())

# %% [markdown]
# The test rejects one factor and lets two stand, and the held-out log-likelihood peaks at two. The distance from the
# sample's correlations is no guide, since it shrinks with every factor while the distance from the truth grows.

# %%
table[["from the sample", "from the truth"]].plot(marker="o", logy=True, ylabel="Distance of the fitted correlations")
plt.show()

# %% [markdown]
# ## What the low rank buys
#
# Not much precision: over repeated surveys, the raw correlations err by less than a tenth more than the model's.

# %%
random = np.random.default_rng(1)
for size in (40, 100, 400):
    fits = [jsdm.factor_analysis(random.multivariate_normal(np.zeros(12), sigma, size), 2) for _ in range(30)]
    raw = np.mean([distance(fit.sample_correlation, true_correlation) for fit in fits])
    model = np.mean([distance(fit.correlation, true_correlation) for fit in fits])
    print(f"{size:3} plots: raw {raw:.3f}, two factors {model:.3f}, ratio {raw / model:.2f}")

# %% [markdown]
# The real gain comes with few plots. Ten plots, less three coefficients, leave a correlation matrix of rank 7. It has
# no inverse, so it cannot predict one species from the others. The factor model's matrix always has one.

# %%
small = jsdm.factor_analysis(residuals_of(plots[:10]), 2)
print("Rank of the sample's matrix:", np.linalg.matrix_rank(small.sample_correlation, tol=1e-9))
print("Rank of the model's matrix: ", np.linalg.matrix_rank(small.correlation, tol=1e-9))
