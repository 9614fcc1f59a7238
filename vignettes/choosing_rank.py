# %% [markdown]
# # Choosing a rank from many subjects
#
# Twenty subjects each give 25 to 45 readings of 12 channels. How many dimensions lie behind the channels? We simulate
# three, and make some channels noisier than others.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jsdm

random = np.random.default_rng(4)
loadings, noise = random.normal(size=(3, 12)), np.geomspace(0.3, 1.5, 12)
channels = [f"ch{number:02}" for number in range(1, 13)]
subjects = {
    f"subject {number + 1}": pd.DataFrame(
        random.normal(random.normal(size=(rows, 3)) @ loadings, noise), None, channels
    )
    for number, rows in enumerate(random.integers(25, 46, 20))
}
choice = jsdm.select_rank(subjects)
print(choice)

# %% [markdown]
# ## Cross-validation
#
# `select_rank` deals the subjects into five folds, fits each rank to four of them, and scores the fifth. Subjects stay
# whole, because real readings of one subject resemble each other: split across folds, they would flatter a model that
# had learnt that subject's quirks. The choice is the lowest rank within one standard error of the best.
#
# The variance accounted for is measured on the rows that were fitted. It describes a rank, but cannot choose one.

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
choice.plot(left)
choice.plot_vaf(right)
plt.show()

# %% [markdown]
# ## An error that can rise
#
# It is tempting to project held-out rows onto the leading components and measure what is left. But each value then
# helps to predict itself, and the error falls all the way to full rank. The `"frobenius"` metric predicts each cell
# from the *other* channels, so spare dimensions earn nothing.

# %%
tables = list(subjects.values())
training, testing = pd.concat(tables[:16]), pd.concat(tables[16:])
table = jsdm.select_rank(subjects, metric="frobenius").summary[["cv_mean"]].set_axis(["from other channels"], axis=1)
for rank in table.index:
    components = jsdm.pca(training, rank)
    rebuilt = components.transform(testing).to_numpy() @ components.loadings.T.to_numpy()
    errors = (testing - training.mean()) / training.std() - rebuilt
    table.loc[rank, "by projection"] = np.sqrt((errors**2).mean(axis=None))
print(table.round(3))

# %% [markdown]
# ## Parallel analysis
#
# Shuffling each column apart destroys the correlations and keeps all else. A component counts while its eigenvalue
# exceeds 95% of the shuffled ones. No model is fitted, and subjects play no part.

# %%
jsdm.select_rank(subjects, criterion="parallel").plot()
plt.show()

# %% [markdown]
# ## Which model?
#
# Probabilistic PCA gives every channel the same noise. Where that is false, as here, it spends extra components on the
# noisy channels. Factor analysis gives each its own, which is why it is the default.

# %%
chosen = {
    model: {
        criterion: jsdm.select_rank(subjects, range(1, 12 if model == "ppca" else 7), model, criterion).rank
        for criterion in ("cv", "lrt", "bic")
    }
    for model in ("fa", "ppca")
}
print(pd.DataFrame(chosen))
