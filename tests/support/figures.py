"""Read back what a figure shows."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def ticks(ax, side="y"):
    return [text.get_text() for text in getattr(ax, f"get_{side}ticklabels")()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def scatters(ax):
    return [np.asarray(drawn.get_offsets()) for drawn in ax.collections if isinstance(drawn, PathCollection)]


def caterpillar(ax, names):
    """The estimates and intervals of a panel, by the names of its rows."""
    (bars,), (points,) = [drawn for drawn in ax.collections if isinstance(drawn, LineCollection)], scatters(ax)
    ends = np.array(bars.get_segments())[:, :, 0]
    rows = [names[round(position)] for position in points[:, 1]]
    return pd.DataFrame({"estimate": points[:, 0], "lower": ends[:, 0], "upper": ends[:, 1]}, rows).sort_index()


def heatmap(ax):
    return pd.DataFrame(ax.images[0].get_array().filled(np.nan), ticks(ax), ticks(ax, "x"))
