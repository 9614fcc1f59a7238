"""What a new process, and a new install, wait for."""

import os
import subprocess
import sys
import tempfile
import time

from tests.benchmarks.speed.measure import header, row

_MODELS = "from tests.benchmarks.speed import models; "
_FITS = {
    "the article's example": "import jsdm; long, _, tree = jsdm.datasets.phylo_traits(); "
    "jsdm.fit('value ~ 0 + trait + phylo_dep(0 + trait | species, rho=None)', long, tree=tree).summary()",
    "a latent model": _MODELS + "models.community({seed}, 100, 20).fit().summary()",
    "a tree of 1,000 tips": _MODELS + "models.phylogeny({seed}, 1000).fit().summary()",
    "the same again": _MODELS + "models.phylogeny({seed}, 1000).fit().summary()",
}


def run(code, **environment):
    start = time.perf_counter()
    command = [sys.executable, "-c", code + "; import sys; print('numba' in sys.modules)"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | environment)
    return time.perf_counter() - start, done.stdout.strip(), "compiling" in done.stderr


def report(seed):
    imports = "from jsdm import fit", "import pandas, formulaic, scipy.optimize"
    ours, theirs = map(min, zip(*([run(code)[0] for code in imports] for _ in range(7))))
    print(f"`{imports[0]}` takes {ours:.2f} s, {ours / theirs:.2f} times `{imports[1]}`.\n")
    header("A new process in a new install", "Seconds", "Loads numba", "Says it compiles")
    with tempfile.TemporaryDirectory() as cache:
        for name, code in _FITS.items():
            row(name, *run(code.format(seed=seed), NUMBA_CACHE_DIR=cache))
