"""A fit as one HTML page that needs no other file, no script and no network."""

import base64
import io
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from jsdm import __version__
from jsdm.results.fit import Fit

_SHARPNESS = 2
_CSS_DPI = 110


def picture(axes: Any) -> str:
    """The attributes of an image of the figure that holds these axes, which is then closed."""
    import matplotlib.pyplot as plt

    figure = np.ravel(axes)[0].figure
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_CSS_DPI * _SHARPNESS)
    plt.close(figure)
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'width="{figure.get_figwidth() * _CSS_DPI:.0f}" src="data:image/png;base64,{data}"'


def page(fit: Fit, pictures: dict[str, str], tables: dict[str, str], inputs: list[Path], notes: list[str]) -> str:
    """The report. `pictures` holds images by title, `tables` descriptions by file name, and `notes` the warnings."""
    verdict = fit.check()
    figures = (
        f'<figure><figcaption>{escape(title)}</figcaption><img alt="{escape(title)}" {image}></figure>'
        for title, image in pictures.items()
    )
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        version=__version__,
        inputs=escape(", ".join(path.name for path in inputs)),
        status=verdict.status,
        headline=escape(verdict.headline),
        findings="".join(f"<li>{escape(text)}</li>" for text in [*map(str, verdict.reasons), *notes]),
        summary=fit.summary().as_html(),
        figures="\n".join(figures),
        tables="".join(f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in tables.items()),
    )
