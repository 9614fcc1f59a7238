# %% [markdown]
# # Factors shared between groups of variables
#
# Plants, insects and soil were measured at the same sites. Some gradients move all three, some two, and some only one.
# Group factor analysis (Klami et al. 2015, with a noise variance for each variable as in Gokcen et al. 2023) finds how
# many gradients there are, and which groups each involves.
#
# We simulate five, and set 200 of 500 sites aside.

# %%
import matplotlib.pyplot as plt

import jsdm

sizes = {"plants": 10, "insects": 8, "soil": 6}
factors = [["plants", "insects", "soil"], ["plants", "insects"], ["plants", "insects"], ["plants"], ["soil"]]
truth = jsdm.simulate_groups(500, sizes, factors, signal_to_noise=2, seed=3)
training = {name: table[:300] for name, table in truth.groups.items()}
testing = {name: table[300:] for name, table in truth.groups.items()}

fit = jsdm.gfa(training, n_factors=10)
print(fit.summary())

# %% [markdown]
# ## From ten factors to five
#
# `n_factors` is only a ceiling. Each factor's loadings in each group have a prior whose width is learnt from the data,
# and where the factor is not needed that width goes to zero. The fit climbs a lower bound on the evidence. On the way
# it tries the model without each weak factor, and keeps whichever has the higher bound.

# %%
fit.plot_elbo()
plt.show()

# %% [markdown]
# Each square below is a loading. The blank blocks are the groups that a factor leaves alone.

# %%
fit.plot_loadings()
plt.show()

# %% [markdown]
# ## Who shares what
#
# A factor involves a group if it holds over 2% of that group's shared variance. Factors that involve the same groups
# can be turned into each other at almost no cost, so read the two of plants and insects as a plane, not one by one.

# %%
print(fit.dimensionalities().round(2))
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
fit.plot_dimensionalities(ax=left)
fit.plot_variance_explained(ax=right)
plt.show()

# %% [markdown]
# ## One group from the others
#
# If groups truly share factors, each can be predicted from the rest at sites that the fit has not seen. An R2 of 0 is
# no better than the mean. Soil shares just one factor with the others, so it is the hardest.

# %%
left_out = fit.leave_group_out(testing)
print(f"R2 = {left_out.r2:.3f}, MSE = {left_out.mse:.3f}")
print(left_out.by_group.round(3))

# %% [markdown]
# New sites get scores from whichever groups they have. With plants alone, the factor that belongs to soil stays at 0.

# %%
print(fit.transform({"plants": testing["plants"]}).head().round(2))

# %% [markdown]
# ## Would fewer sites have done?
#
# Drawing from the fit shows how many of these factors a smaller survey would find.

# %%
for rows in (25, 50, 100):
    print(rows, "sites:", [jsdm.gfa(fit.simulate(rows, seed)).n_factors for seed in range(8)])
