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
import matplotlib.pyplot as plt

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

# %% [markdown]
# ## The same question in space
#
# Here the source is a Matern field on a mesh, and K has a parameter of its own: kappa, the inverse of its range. The
# article's second data set has four traits of three individuals at each of 40 locations, simulated with rho = 0.6 and
# kappa = 2. `make_mesh` would build a mesh from the coordinates alone; this call takes the article's.

# %%
long, wide, vertices, triangles = jsdm.datasets.spatial_traits()
mesh = jsdm.make_mesh(long, ["x", "ycoord"], vertices=vertices, triangles=triangles)
field = "mesh=mesh, d=1, unique=True, rho=None"
spatial = jsdm.fit(f"value ~ 0 + trait + spatial_latent(0 + trait | location, {field})", long)
same = jsdm.fit(f"traits(t1:t4) ~ 1 + spatial_latent(1 | location, {field})", wide)
strength = spatial.source_strength()
print(f"long {spatial.llf:.4f}, wide {same.llf:.4f}")
print(f"rho = {strength.value:.4f}, kappa = {strength.kappa:.4f}, range = {strength.range:.3f}")

# %% [markdown]
# The range is in the units of the coordinates: the distance at which the field's correlation has fallen to about 0.14.

# %%
spatial.plot_field(mesh=True)
plt.show()

# %% [markdown]
# ## Can rho be told from the range?
#
# A smaller rho and a shorter range both make neighbours less alike. The geometry diagnostic asks whether they change K
# in the same way at these locations: its relative singular value is 0 if they do, and 1 if the two changes are
# orthogonal.

# %%
found = strength.diagnostics
print(f"relative singular value {found.range_strength_geometry.relative_singular_value:.4f}")
print(found.standardized_loadings.round(4))

# %% [markdown]
# At 0.29 they can be told apart in principle. Profile intervals say how well these 40 locations do it.

# %%
for name in ("rho", "range"):
    print("{}: {:.2f} to {:.2f}".format(name, *strength.conf_int(parm=name)))

# %% [markdown]
# ## New locations
#
# A new point gets the field's value given the data. The independent part of a new location is unknown, so it widens
# the standard error and leaves the estimate alone.

# %%
print(spatial.predict({"x": [0.25], "ycoord": [0.5]}, se_fit=True).round(3))
