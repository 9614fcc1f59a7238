"""Labels beside points, which keep clear of each other."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from jsdm.arrays import Array
from jsdm.plots.elements.style import FONT, GREY, PLAIN, as_text

_GAPS = np.array([2.5, 6, 11, 17, 24, 33, 44, 58])  # between a point and its label, in points
_TURNS = np.linspace(-np.pi, np.pi, 24, endpoint=False)


def label_points(ax: Axes, points: Array, labels: Iterable[object], colours: Iterable[str], avoid: Array) -> None:
    """Label points, of which the earlier get the better places, covering few of the points to avoid."""
    ax.add_artist(_Placer(ax, points, labels, colours, avoid))


class _Placer(Artist):
    """Moves the labels just before they are drawn, since only then is the size of the axis known."""

    zorder = -1

    def __init__(self, ax: Axes, points: Array, labels: Iterable[object], colours: Iterable[str], avoid: Array) -> None:
        super().__init__()
        self.ax = ax
        self.points = points
        self.avoid = avoid
        look: dict[str, Any] = {
            "in_layout": False,
            "fontsize": FONT - 2,
            "path_effects": [withStroke(linewidth=1.5, foreground="white")],
        }
        self.texts = [
            ax.text(x, y, as_text(label), ha="center", va="center", zorder=5, color=colour, **look, **PLAIN)
            for (x, y), label, colour in zip(points, labels, colours)
        ]
        (self.leaders,) = ax.plot([], [], color=GREY, linewidth=0.6, linestyle=":", zorder=4)
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        to_screen = self.ax.transData
        frame = self.ax.bbox
        point = renderer.points_to_pixels(1.0)
        avoid = to_screen.transform(self.avoid)
        taken = np.empty((0, 4))
        leaders = []
        for text, origin, anchor in zip(self.texts, self.points, to_screen.transform(self.points)):
            text.set_visible(True)
            half = np.divide(text.get_window_extent(renderer).size, 2) + 0.6 * point
            centres, gaps, cost = _candidates(anchor, np.arctan2(origin[1], origin[0]), half, point)
            cost += 4 * (np.abs(centres[:, None] - avoid) < half + point).all(axis=2).sum(axis=1)
            free = ((centres - half >= frame.min) & (centres + half <= frame.max)).all(axis=1)
            free &= ~(np.abs(centres[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2).any(axis=1)
            if not (free.any() and frame.contains(*anchor)):
                text.set_visible(False)
                continue
            best = np.where(free, cost, np.inf).argmin()
            centre = centres[best]
            text.set_position(tuple(to_screen.inverted().transform(centre)))
            taken = np.vstack([taken, [*centre, *half]])
            if gaps[best] > _GAPS[0]:
                leaders += [anchor, anchor.clip(centre - half, centre + half), [np.nan, np.nan]]
        self.leaders.set_data(*to_screen.inverted().transform(np.reshape(leaders, (-1, 2))).T)


def _candidates(anchor: Array, outward: float, half: Array, point: float) -> tuple[Array, Array, Array]:
    """Centres for a label on rings around its point, their gaps, and costs that favour near and outward ones."""
    gaps, turns = (grid.ravel() for grid in np.meshgrid(_GAPS, _TURNS))
    heading = np.column_stack([np.cos(outward + turns), np.sin(outward + turns)])
    edge = heading / np.abs(heading).max(axis=1, keepdims=True) * half
    return anchor + heading * gaps[:, None] * point + edge, gaps, gaps + 2 * np.abs(turns)
