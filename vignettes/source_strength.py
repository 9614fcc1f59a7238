# %% [markdown]
# # How closely do species follow their tree?
#
# A phylogenetic term says two things: how much species differ in their traits (Sigma), and how alike relatives are (K).
# `rho` scales the second and leaves the first alone: the covariance between species becomes
# `rho K + (1 - rho) diag(K)`. At 1 the tree holds in full, and at 0 species are independent.
#
# The data are those of gllvmTMB's article on source strength: six traits of three individuals from each of 80 species,
# simulated with rho = 0.6.

# %%
import jsdm

long, wide, tree = jsdm.datasets.phylo_traits()
fit = jsdm.fit("value ~ 0 + trait + phylo_dep(0 + trait | species, rho=None)", long, tree=tree)
print(fit.summary())

# %% [markdown]
# `rho=None` asks for an estimate. A table with a column for each trait gives the same model.

# %%
same = jsdm.fit("traits(t1:t6) ~ 1 + phylo_dep(1 | species, rho=None)", wide, tree=tree)
print(f"long {fit.llf:.3f}, wide {same.llf:.3f}")

# %% [markdown]
# ## Sigma and rho answer different questions

# %%
print(fit.extract_Sigma(level="phy", link_residual="none").Sigma.round(3))
strength = fit.source_strength()
print(f"rho = {strength.value:.4f} ({strength.status}); warnings: {list(strength.diagnostics.messages)}")

# %% [markdown]
# The estimate of 0.34 is well short of 0.6, and no diagnostic is raised: one tree of 80 species holds little
# information on rho. Holding rho at a number shows how much the data object to it.

# %%
held = jsdm.fit("value ~ 0 + trait + phylo_dep(0 + trait | species, rho=0.6)", long, tree=tree)
print(f"rho = 0.6 costs {fit.llf - held.llf:.2f} in log-likelihood")

# %% [markdown]
# ## Fewer parameters, or more
#
# One latent axis plus a variance for each trait needs 12 parameters where the unstructured Sigma needs 21. Going the
# other way, two terms let the inherited and the independent variation have different correlations. Rho must then stay
# fixed, since it would trade variance with the second term.

# %%
axis = jsdm.fit("value ~ 0 + trait + phylo_latent(species, d=1, unique=True, rho=None)", long, tree=tree)
both = jsdm.fit("value ~ 0 + trait + phylo_dep(0 + trait | species) + dep(0 + trait | species)", long, tree=tree)
print(f"AIC: one axis {axis.aic:.1f}, unstructured {fit.aic:.1f}, two covariances {both.aic:.1f}")
print(axis.source_strength().diagnostics.standardized_loadings.round(2))

# %% [markdown]
# ## Predicting and simulating
#
# Predictions include each species' fitted effects. Simulations draw new ones, unless `condition_on_RE=True`.

# %%
print(fit.predict(long).head(6))
print(fit.simulate(nsim=2, seed=8501).head(6))
