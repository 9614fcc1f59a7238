"""Processor time and memory of prediction on a large grid: ``python -m tests.benchmarks.prediction [CELLS]``."""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd

import jsdm
from tests.support.generators import landscape

TERMS = {"latent": "latent(1|site, d=2)", "spatial": "spatial_latent(1|site, d=2, coords=c(east, north))"}
LIMIT = 1e9  # bytes beyond the output


def measure(fit, grid, se_fit):
    """The seconds taken, the bytes of the output, and the most bytes held beyond it."""
    tracemalloc.start()
    began = time.process_time()
    output = fit.predict(grid, se_fit=se_fit)
    seconds, (kept, peak) = time.process_time() - began, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.isfinite(output.est).all()
    return seconds, kept, peak - kept


def main(cells=1_000_000):
    rng = np.random.default_rng(0)
    survey = landscape(rng, 500, 20)
    grid = pd.DataFrame(np.hstack([rng.normal(size=(cells, 2)), rng.uniform(0, 10, (cells, 2))]))
    grid.columns = ["x1", "x2", "east", "north"]
    for name, term in TERMS.items():
        fit = jsdm.fit(f"traits(starts_with('y')) ~ x1 + x2 + {term}", survey, family="binomial")
        fit.predict(grid[:10], se_fit=True)
        for se_fit in (False, True):
            seconds, output, beyond = measure(fit, grid, se_fit)
            print(f"{name}, {se_fit=}: {seconds:.1f} s, output {output / 1e6:.0f} MB, {beyond / 1e6:.0f} MB beyond it")
            assert beyond < LIMIT


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
