"""Many-fit work gives the same numbers in one process, in several, and on a Dask cluster."""

import os
import subprocess
import sys
from threading import Barrier

import joblib
import numpy as np
import pytest
import tqdm

import jsdm
from jsdm.parallel import run_many
from tests.support.models import random_tree, wide_data


def many_fits(n_jobs):
    """Folds, ranks, trees, a bootstrap and profiles."""
    data, control = wide_data("poisson", species=12), jsdm.Control(n_init=1, n_jobs=n_jobs)
    trees = [random_tree(sorted(set(data.species)), np.random.default_rng(seed)) for seed in range(3)]
    formula, options = (
        "traits(a, b, c) ~ scale(x) + latent(1|obs, unique=False)",
        {"family": "poisson", "control": control},
    )
    ranks = jsdm.select_lv(formula, data, d=1, criterion="cv", folds=2, **options)
    tables = [
        ranks.table,
        jsdm.cross_validate(ranks.fits[1], 3).predictions,
        ranks.fits[1].conf_int(method="bootstrap", nsim=6, seed=1),
        jsdm.fit("a ~ x + (1|species)", data, control=control).conf_int(method="profile"),
        jsdm.pool(jsdm.fit_trees("a ~ x + phylo_indep(1|species)", data, trees, control=control)).table,
    ]
    return np.concatenate([table.to_numpy(float).ravel() for table in tables])


@pytest.fixture(scope="module")
def alone():
    return many_fits(1)


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_two_workers_give_the_same_numbers(alone, backend):
    with joblib.parallel_config(backend=backend):
        np.testing.assert_array_equal(many_fits(2), alone)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_multiprocessing_backend_carries_closures_both_ways(n_jobs):
    with joblib.parallel_config(backend="multiprocessing"):
        adders = run_many(lambda first: lambda second: first + second, [1, 2], n_jobs)
    assert [add(10) for add in adders] == [11, 12]


OVERLAPPING_FITS = """
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from threadpoolctl import threadpool_info
from jsdm.parallel import engine_context

def later_fit():
    with engine_context():
        begun.set()
        outlived.wait()

before = threadpool_info()
begun = Event()
outlived = Event()
with ThreadPoolExecutor(1) as pool:
    with engine_context():
        pool.submit(later_fit)
        begun.wait()
    outlived.set()
assert threadpool_info() == before
"""


def test_fits_that_overlap_in_two_threads_give_blas_its_threads_back():
    # In a process of its own, since a limit set from this thread would stop others from changing it.
    two_threads = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING_FITS], env=two_threads, check=True)


def test_workers_that_are_threads_keep_their_own_warnings():
    together = Barrier(2)

    def job(message):
        together.wait()
        jsdm.errors.warn(message)
        together.wait()

    with joblib.parallel_config(backend="threading"), pytest.warns(jsdm.JsdmWarning, match="2 of 2 fits gave"):
        run_many(job, ["one", "two"], 2)


def test_a_dask_cluster_gives_the_same_numbers(alone):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        np.testing.assert_array_equal(many_fits(-1), alone)
        workers = set(client.run(os.getpid).values())
        assert len(workers - {os.getpid()}) == 2
        assert set(run_many(lambda _: os.getpid(), range(4), -1)) <= workers
        with pytest.warns(jsdm.JsdmWarning, match="2 of 2 fits gave warnings"):
            run_many(jsdm.errors.warn, ["one", "two"], -1)


def test_only_long_work_shows_a_progress_bar(monkeypatch, capsys):
    fit = jsdm.fit("traits(a, b) ~ x", wide_data())
    run_many(abs, range(3))
    assert not capsys.readouterr().err
    bar = tqdm.tqdm
    monkeypatch.setattr(tqdm, "tqdm", lambda *args, delay, **options: bar(*args, **options))
    jsdm.cross_validate(fit, 3)
    assert "folds" in capsys.readouterr().err
    jsdm.cross_validate(jsdm.fit(fit.formula, wide_data(), control=jsdm.Control(progress=False)), 3)
    assert not capsys.readouterr().err
