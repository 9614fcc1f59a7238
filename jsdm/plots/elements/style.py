"""Colours, axes and text that all figures share. Nothing here changes Matplotlib's settings."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.legend import Legend

from jsdm.arrays import Array
from jsdm.errors import JsdmError

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
BLUE = PALETTE[0]
RED = PALETTE[5]
INK = "#222222"
GREY = "#6E6E6E"
PALE = "#D4D4D4"
DIVERGING = "RdBu_r"
SEQUENTIAL = "viridis"
MARKERS = ("o", "s", "^", "D", "v", "P", "X")  # one fewer than the colours, so that pairs of both seldom repeat
FONT = 9.0
_SMALLEST_FONT = 4.0
_MOST_NAMES = 300
_MOST_PANELS = 60
_PAGE = 8.5

# For any text that may hold a user's words: Matplotlib would read "$a$" as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def make_axis(ax: Axes | None = None, size: tuple[float, float] = (5.0, 3.6)) -> Axes:
    """The given axis, or that of a new figure of this size in inches."""
    return make_axes(ax, 1, size)[0]


AxesLike = Axes | Sequence[Axes] | Array | None
"""What ``ax=`` takes: one Axes for each panel, or None for a new figure."""


def make_axes(
    ax: AxesLike, count: int, size: tuple[float, float], columns: int | None = None, **grid: Any
) -> list[Axes]:
    """Axes for several panels: the given ones, or those of a new figure, filled row by row."""
    if ax is not None:
        axes = list(np.asarray(ax, object).ravel())
        if len(axes) != count or not all(isinstance(one, Axes) for one in axes):
            raise JsdmError(f"This figure has {count} panel(s), so ax= needs {count} Matplotlib axes, not {len(axes)}.")
        return axes
    if count > _MOST_PANELS:
        raise JsdmError(f"A figure holds at most {_MOST_PANELS} panels, not {count}. Choose some traits or covariates.")
    columns = min(columns or count, count)
    _, made = plt.subplots(-(-count // columns), columns, figsize=size, layout="constrained", squeeze=False, **grid)
    for spare in made.flat[count:]:
        spare.remove()
    axes = list(made.flat[:count])
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize=FONT - 1)
    return axes


def as_text(label: object) -> str:
    """A label as it is shown; the parts of a MultiIndex's are joined."""
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def set_labels(ax: Axes, x: object = None, y: object = None, title: object = None) -> None:
    """Name the axes and the panel."""
    for label, setter in ((x, ax.set_xlabel), (y, ax.set_ylabel), (title, ax.set_title)):
        if label is not None:
            setter(as_text(label), fontsize=FONT, **PLAIN)


def set_ticks(ax: Axes, side: str, labels: Iterable[object], size: float = FONT - 1, **text: Any) -> None:
    """Put labels at 0, 1, 2, ... along the side "x" or "y"."""
    names = [as_text(label) for label in labels]
    (ax.xaxis if side == "x" else ax.yaxis).set_ticks(range(len(names)), names, fontsize=size, **PLAIN, **text)


def name_groups(ax: Axes, labels: Sequence[Any] | pd.Index) -> None:
    """Put labels at 0, 1, 2, ... along the bottom, slanted if they would not fit level."""
    needed = 1.15 * names_width(labels, 1)
    room = 0.8 * row_pitch(len(labels), ax, "x")
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if needed > room else {}
    set_ticks(ax, "x", labels, **slant)


def row_pitch(count: int, ax: AxesLike = None, side: str = "y") -> float:
    """Inches for each of many named rows: what a given axis has, or what a new figure should give them."""
    if isinstance(first := np.asarray(ax, object).ravel()[0], Axes):
        return (first.bbox.height if side == "y" else first.bbox.width) / first.figure.dpi / count
    return _PAGE / count if count > _MOST_NAMES else float(np.clip(_PAGE / count, 0.08, 0.3 if count < 10 else 0.18))


def name_rows(ax: Axes, side: str, labels: Sequence[Any] | pd.Index, pitch: float) -> None:
    """Name rows, or columns, in type that fits their pitch. If none could be read, count them instead."""
    axis = ax.xaxis if side == "x" else ax.yaxis
    size = min(FONT - 1, 65 * pitch)
    if size < _SMALLEST_FONT:
        axis.set_ticks([])
        axis.set_label_text(f"{len(labels):,} {'columns' if side == 'x' else 'rows'}, too many to name", fontsize=FONT)
        return
    axis.set_tick_params(length=0)
    set_ticks(ax, side, labels, size, rotation=90 * (side == "x"))


def names_width(labels: Iterable[object], pitch: float) -> float:
    """Roughly the inches that `name_rows` takes up."""
    return max(len(as_text(label)) for label in labels) * min(FONT - 1, 65 * pitch) / 120


def coverage_text(alpha: float) -> str:
    """Such as "95% interval"."""
    return f"{100 * (1 - alpha):g}% interval"


def add_legend(
    ax: Axes, handles: Sequence[Any], labels: Iterable[object], title: object = None, **place: Any
) -> Legend:
    """A legend with an entry for every handle."""
    # Matplotlib skips labels that start with an underscore, so the words go in afterwards.
    legend = ax.legend(handles, ["-"] * len(handles), frameon=False, fontsize=FONT - 1, **place)
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=as_text(label), **PLAIN)
    if title is not None:
        legend.set_title(as_text(title))
        legend.get_title().set(fontsize=FONT, **PLAIN)
    return legend


def add_colourbar(ax: Axes, drawn: Any, label: object, **place: Any) -> Colorbar:
    """A key to the colours of what was drawn."""
    place = {"shrink": 0.6, "aspect": 25, "pad": 0.03} | place
    bar = ax.figure.colorbar(drawn, ax=ax, **place)
    bar.set_label("" if label is None else as_text(label), fontsize=FONT, **PLAIN)
    bar.ax.tick_params(labelsize=FONT - 1)
    return bar


def series_style(number: int) -> tuple[str, str]:
    """The colour and the marker of one of several series."""
    return PALETTE[number % len(PALETTE)], MARKERS[number % len(MARKERS)]
