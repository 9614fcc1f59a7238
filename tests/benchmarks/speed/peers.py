"""Fresh data fitted by jsdm and by glmmTMB, both on one thread and with standard errors."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests.benchmarks.speed import models
from tests.benchmarks.speed.measure import header, measure, row

_SCRIPT = """
suppressMessages(library(glmmTMB))
arguments <- commandArgs(TRUE)
cells <- read.csv(arguments[1], stringsAsFactors = TRUE)
spread <- if (arguments[2] %in% c("gaussian", "nbinom2")) ~ 0 + trait else ~ 1
formula <- value ~ 0 + trait + trait:x1 + trait:x2 + rr(0 + trait | site, d = 2)
if (arguments[2] == "poisson") formula <- update(formula, . ~ . + diag(0 + trait | site))
patient <- glmmTMBControl(optCtrl = list(iter.max = 5000, eval.max = 5000))
run <- function() suppressWarnings(glmmTMB(formula, cells, arguments[2], dispformula = spread, control = patient))
seconds <- system.time(fit <- run())[["elapsed"]]
if (seconds < 2) seconds <- system.time(run())[["elapsed"]]
cat(seconds, format(-fit$fit$objective, digits = 12))
"""


def glmmtmb(rscript, call):
    with tempfile.TemporaryDirectory() as folder:
        cells, script = Path(folder, "cells.csv"), Path(folder, "fit.R")
        call.long().to_csv(cells, index=False)
        script.write_text(_SCRIPT)
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [rscript, script, cells, call.options["family"]]
        return map(float, subprocess.check_output(command, text=True, env=one_thread).split())


def report(seed):
    rscript = shutil.which("Rscript")
    if not rscript or subprocess.run([rscript, "-e", "library(glmmTMB)"], capture_output=True).returncode:
        print("Skipped: no Rscript with glmmTMB is on the PATH.")
        return
    models.warm_up()
    header("Family", "Sites x species", "jsdm, s", "glmmTMB, s", "Speed-up", "Log-likelihood above glmmTMB's")
    for family in "gaussian", "poisson", "nbinom2", "binomial":
        for sites, species in (100, 15), (300, 30):
            call = models.community(seed, sites, species, family)
            call.options["penalty"] = None  # the peer's objective
            with threadpool_limits(1):
                ours = measure(call.fit_with_errors)
            seconds, loglik = glmmtmb(rscript, call)
            gain = f"{ours.result.llf - loglik:.3f}"
            row(family, f"{sites} x {species}", ours.seconds, seconds, seconds / ours.seconds, gain)
